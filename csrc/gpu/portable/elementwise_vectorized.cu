// The elementwise kernel for contiguous rows, of one tensor or of a list of tensors.
#include <optional>

#include "gpu/backend.h"
#include "gpu/portable/elementwise.cuh"
#include "gpu/tuning.h"

namespace gpurand::gpu {
namespace {

using tuning::elementwise::kThreadsPerBlock;
using tuning::vectorized::kMaxTensorsPerLaunch;
using tuning::vectorized::kPrefetchDistance;

// The adjacent elements that a thread processes together: 16 bytes of output, or for 8-bit values
// the elements of one Philox block.
template <class Factory>
constexpr int kVectorSize =
    sizeof(typename Factory::Value) == 1 ? 8 : kVectorBytes / sizeof(typename Factory::Value);

// The number of inputs that vary by element. The constant inputs follow them.
template <class Factory>
constexpr int kVaryingInputCount = InputTraits<Factory>::kCount;
template <class Factory>
  requires requires { Factory::kConstantInputCount; }
constexpr int kVaryingInputCount<Factory> =
    InputTraits<Factory>::kCount - Factory::kConstantInputCount;

// Passed by value as a kernel argument, which needs no copy to the device and so can be captured in
// a CUDA graph. Unused entries of `tensors` are never read and stay uninitialized, since clearing
// up to 32 KB would slow down small calls.
template <int kCapacity>
struct TensorListArgument {
  int tensor_count = 0;
  int tile_size;                                 // in elements
  Array<uint32_t, kCapacity + 1> first_tiles{};  // exclusive prefix sum of the tile counts
  Array<ForeachTensor, kCapacity> tensors;
};

// Tiles start at vector boundaries of the stream, and thus up to one vector before their row.
GPURAND_FN uint32_t count_tiles_per_row(const ForeachTensor& tensor, int vector_size,
                                        uint32_t tile_size) {
  const int padding = (tensor.index | tensor.index_pitch) & (vector_size - 1) ? vector_size : 0;
  return (tensor.length + padding + tile_size - 1) / tile_size;
}

// Returns whether every vector of the stream is aligned in the output and in each varying input.
template <class Factory>
bool is_aligned(const ForeachTensor& tensor) {
  const auto is_array_aligned = [&](const void* start, int bytes, int pitch) {
    const int alignment = min(kVectorSize<Factory>, kVectorBytes / bytes);
    const auto element_address = static_cast<int64_t>(reinterpret_cast<uintptr_t>(start) / bytes);
    return ((element_address - tensor.index) | (pitch - tensor.index_pitch)) % alignment == 0;
  };
  bool aligned = tensor.varying_operand_mask == (1 << kVaryingInputCount<Factory>)-1 &&
                 is_array_aligned(tensor.data, sizeof(typename Factory::Value), tensor.pitch);
  for (int k = 0; k < kVaryingInputCount<Factory>; ++k) {
    aligned = aligned && tensor.bytes[k] <= sizeof(typename InputTraits<Factory>::Real) &&
              is_array_aligned(tensor.operands[k], tensor.bytes[k], tensor.operand_pitches[k]);
  }
  return aligned;
}

// The stream index and the offsets of position 0 of a tile, to which element indices in the member
// functions are relative. It can precede the tensor, so the offsets are added at each access.
template <class Factory, class RandomStream>
struct Tile {
  static constexpr int N = kVectorSize<Factory>;
  using Real = typename InputTraits<Factory>::Real;
  static constexpr int kMaxWordCount = N * sizeof(Real) / 4;  // per vector of the widest input type
  using RawBitsArray = Array<typename Factory::RawBits, N>;

  const Factory& factory;
  const Cubic* table;
  RandomStream stream;
  int64_t index;
  typename Factory::Value* out;
  int64_t out_offset;
  Operands operands;
  OperandOffsets offsets, step;

  // Processes one element, at the cost of a Philox block. Returns whether its inputs are valid.
  __device__ __forceinline__ bool process_element(int element_index) const {
    const auto is_in_bounds = [](int) { return true; };
    ElementBatch<Factory, 1> batch{factory, table};
    batch.load(operands, offsets + step * element_index, {}, is_in_bounds);
    out[out_offset + element_index] = sample_values<1>(batch, stream, index + element_index)[0];
    return batch.has_valid_inputs();
  }

  // Prefetches the inputs of the vector at `element_index`, if that is below `vectors_end`.
  __device__ __forceinline__ void prefetch_vector(int element_index, int vectors_end) const {
    if (element_index < vectors_end)
      for_each_varying_input(
          [&](int k, const auto* input) { prefetch(input + (offsets.values[k] + element_index)); });
  }

  // Processes the aligned vectors in elements [vectors_begin, vectors_end). Every thread of the
  // block must call this with the same arguments, and gets whether the inputs that it loaded are
  // valid.
  __device__ __forceinline__ bool process_vectors(int vectors_begin, int vectors_end) const {
    const auto is_in_bounds = [](int) { return true; };
    ElementBatch<Factory, N> batch{factory, table};
    for_each_constant<InputTraits<Factory>::kCount - kVaryingInputCount<Factory>>([&](auto k) {
      constexpr int K = kVaryingInputCount<Factory> + decltype(k)::value;
      Real constant;
      operands[K].template load<void>(offsets.values[K], 0, 1, is_in_bounds, &constant);
      for (Real& input : batch.inputs[K].elements) input = constant;
    });
    bool is_valid = true;
    for_each_counter_range<RawBitsArray>(
        static_cast<uint64_t>(index + vectors_begin) / N, (vectors_end - vectors_begin) / N,
        [&](uint64_t first_vector, int vector_count, int completed_count) {
          GPURAND_NO_UNROLL
          for (int step = threadIdx.x; step < vector_count; step += blockDim.x) {
            const int element_index = vectors_begin + (completed_count + step) * N;
            prefetch_vector(element_index + kPrefetchDistance * N * blockDim.x, vectors_end);
            // Loads are issued before Philox and converted after it, so that Philox hides their
            // latency.
            Array<Array<uint32_t, kMaxWordCount>, kVaryingInputCount<Factory>> words{};
            for_each_varying_input([&](int k, const auto* input) {
              const auto loaded = load_vectorized<N>(input + (offsets.values[k] + element_index));
              constexpr int kLoadedWordCount = sizeof loaded / 4;
              GPURAND_UNROLL
              for (int i = 0; i < kMaxWordCount; ++i)
                words[k][i] = i < kLoadedWordCount ? loaded[i % kLoadedWordCount] : 0;
            });
            const auto raw_bits = generate_raw_bits_at<RawBitsArray>(stream, first_vector, step);
            for_each_varying_input([&](int k, const auto* input) {
              using Element = std::remove_cvref_t<decltype(*input)>;
              const auto elements =
                  bit_cast<Array<Element, sizeof words[0] / sizeof(Element)>>(words[k]);
              GPURAND_UNROLL
              for (int i = 0; i < N; ++i) batch.inputs[k][i] = widen(elements[i]);
            });
            is_valid &= batch.has_valid_inputs();
            store_vectorized(out + (out_offset + element_index),
                             sample_with_fallback(batch, raw_bits, stream, [&](int i) {
                               return index + element_index + i;
                             }));
          }
        });
    return is_valid;
  }

  template <class Visit>
  __device__ __forceinline__ void for_each_varying_input(const Visit& visit) const {
    for_each_constant<kVaryingInputCount<Factory>>([&](auto k) {
      constexpr int K = decltype(k)::value;
      operands[K].template visit<typename StaticInputType<Factory, K>::Type>([&](const auto* data) {
        if constexpr (sizeof *data <= sizeof(Real)) {
          visit(K, data);
        } else {
          __builtin_unreachable();
        }
      });
    });
  }
};

template <class Factory>
constexpr int kMinBlocksPerSm =
    get_min_blocks_per_sm(sizeof(typename InputTraits<Factory>::Real) == 8
                              ? tuning::vectorized::kFloat64BlocksPerSm
                          : HasSlowPath<typename ElementBatch<Factory, 1>::Sampler>
                              ? tuning::vectorized::kSlowPathBlocksPerSm
                              : tuning::vectorized::kBlocksPerSm);

// Processes one tile of one row per thread block, with vector loads and stores, which makes it
// bandwidth-bound. Selected for a tensor whose rows are contiguous, aligned and long enough to fill
// a warp, and for tensor lists, in which unaligned tensors are processed element by element.
template <class RandomStream, class Factory, int kCapacity>
__global__
__launch_bounds__(kThreadsPerBlock, kMinBlocksPerSm<Factory>) void elementwise_vectorized_kernel(
    const Factory factory, const ForeachKeys keys, const Operands scalar_operands,
    const TensorListArgument<kCapacity> list) {
  constexpr int N = kVectorSize<Factory>;
  // Binary search for the tensor that contains tile blockIdx.x.
  int list_index = 0;
  GPURAND_NO_UNROLL
  for (int span = kCapacity > 1 ? list.tensor_count : 1; span > 1; span -= span / 2)
    list_index += list.first_tiles[list_index + span / 2] <= blockIdx.x ? span / 2 : 0;
  const ForeachTensor& tensor = list.tensors[list_index];
  uint32_t row_index = 0, tile_index = blockIdx.x - list.first_tiles[list_index];
  if (tensor.count > 1) {
    const uint32_t tiles_per_row = count_tiles_per_row(tensor, N, list.tile_size);
    row_index = tile_index / tiles_per_row;
    tile_index -= row_index * tiles_per_row;
  }

  const int64_t row_stream_index = tensor.index + row_index * tensor.index_pitch;
  // Negative for a row's first tile if the row starts inside a vector of the stream.
  const int column =
      static_cast<int>(tile_index) * list.tile_size - static_cast<int>(row_stream_index & (N - 1));
  Tile<Factory, RandomStream> tile{.factory = factory,
                                   .index = row_stream_index + column,
                                   .out = static_cast<typename Factory::Value*>(tensor.data),
                                   .out_offset = int64_t{tensor.pitch} * row_index + column};
  GPURAND_UNROLL
  for (int k = 0; k < InputTraits<Factory>::kCount; ++k) {
    tile.operands[k] = {tensor.operands[k], scalar_operands[k].scalar, tensor.formats[k]};
    tile.step.values[k] = tensor.varying_operand_mask >> k & 1;
    tile.offsets.values[k] =
        int64_t{tensor.operand_pitches[k]} * row_index + (tile.step.values[k] ? column : 0);
  }

  const int begin = max(-column, 0), end = min(tensor.length - column, list.tile_size);
  const int vectors_begin = tensor.aligned ? min((begin + N - 1) & -N, end) : end;
  const int vectors_end = max(vectors_begin, end & -N);
  for (int iteration = 0; iteration < kPrefetchDistance; ++iteration)
    tile.prefetch_vector(vectors_begin + N * (threadIdx.x + iteration * blockDim.x), vectors_end);

  if constexpr (kCapacity == 1) {
    tile.stream.key = keys.source.load(int64_t{tensor.key_pitch} * row_index);
  } else {
    __shared__ Key shared_key;
    if (threadIdx.x == 0)
      shared_key = keys.uses_fold_in ? gpurand::fold_in(keys.source.load(), tensor.tensor_index)
                                     : keys.source.load(tensor.tensor_index * keys.stride);
    __syncthreads();
    tile.stream.key = shared_key;
  }
  tile.table = copy_table_to_shared<typename ElementBatch<Factory, 1>::Sampler>(blockDim.x);
  bool is_valid = true;
  // The elements before and after the aligned vectors.
  GPURAND_NO_UNROLL
  for (int scalar_index = begin + threadIdx.x; scalar_index < end - (vectors_end - vectors_begin);
       scalar_index += blockDim.x)
    is_valid &= tile.process_element(
        scalar_index < vectors_begin ? scalar_index : scalar_index + (vectors_end - vectors_begin));
  is_valid &= tile.process_vectors(vectors_begin, vectors_end);
  ElementBatch<Factory, N>::assert_valid(is_valid);
}

enum class CallKind : uint8_t { kSingleTensor, kForeach };

template <class Factory>
int compute_vectors_per_thread(int64_t numel, CallKind call_kind) {
  using namespace tuning::vectorized;
  const bool is_compute_bound =
      HasTable<typename ElementBatch<Factory, 1>::Sampler> && sizeof(typename Factory::Value) == 2;
  const int max_vectors =
      (is_compute_bound ? kMaxComputeBoundVectorsPerThread : kMaxVectorsPerThread) *
      (call_kind == CallKind::kForeach ? kForeachVectorsPerThreadFactor : 1);
  return static_cast<int>(
      std::clamp<int64_t>(numel / kVectorSize<Factory> >> kLog2TargetThreadCount, 1, max_vectors));
}

}  // namespace

bool try_run_vectorized(const FillParams& params, const TensorLayout& chunk, const KeySource& keys,
                        StreamKind stream_kind, Stream stream) {
  std::optional<ForeachTensor> tensor = ForeachTensor::from_params(params, chunk);
  if (!tensor || !tensor->fills_warps()) return false;
  visit_factory(
      params, stream_kind,
      [&]<class RandomStream, class Factory>(RandomStream, const Factory& factory) {
        constexpr int N = kVectorSize<Factory>;
        tensor->aligned = is_aligned<Factory>(*tensor);
        if (!tensor->aligned) return;
        const int vectors_per_thread =
            compute_vectors_per_thread<Factory>(chunk.numel(), CallKind::kSingleTensor);
        const int64_t vectors_per_tile = compute_balanced_size(
            count_tiles_per_row(*tensor, N, N), kThreadsPerBlock * vectors_per_thread);
        const auto threads_per_block = static_cast<int>(
            kWarpSize * ceil_div(vectors_per_tile, kWarpSize * vectors_per_thread));
        const TensorListArgument<1> list{
            1,
            static_cast<int>(N * threads_per_block * ceil_div(vectors_per_tile, threads_per_block)),
            {},
            {*tensor}};
        launch_kernel(elementwise_vectorized_kernel<RandomStream, Factory, 1>,
                      tensor->count * count_tiles_per_row(*tensor, N, list.tile_size),
                      {threads_per_block}, stream, factory,
                      ForeachKeys{keys.advance(chunk.origin.key)}, params.operands, list);
      });
  return tensor->aligned;
}

void run_foreach(const ForeachParams& params, const ForeachKeys& keys, Stream stream) {
  int64_t numel = 0;
  for (const ForeachTensor& tensor : params.tensors) numel += int64_t{tensor.count} * tensor.length;
  visit_foreach_factory(
      params.distribution, params.dtype, [&]<class Factory>(const Factory& factory) {
        constexpr int N = kVectorSize<Factory>;
        TensorListArgument<kMaxTensorsPerLaunch> list;
        list.tile_size =
            kThreadsPerBlock * N * compute_vectors_per_thread<Factory>(numel, CallKind::kForeach);
        const auto flush_list = [&] {
          launch_kernel(
              elementwise_vectorized_kernel<LowRegisterStream, Factory, kMaxTensorsPerLaunch>,
              list.first_tiles[list.tensor_count], {kThreadsPerBlock}, stream, factory, keys,
              params.operands, list);
          list.tensor_count = 0;
        };
        for (ForeachTensor tensor : params.tensors) {
          const uint32_t tile_count = tensor.count * count_tiles_per_row(tensor, N, list.tile_size);
          const bool exceeds_grid = list.first_tiles[list.tensor_count] + tile_count >
                                    kMaxThreadsPerLaunch / kThreadsPerBlock;
          if (list.tensor_count == kMaxTensorsPerLaunch || exceeds_grid) flush_list();
          tensor.aligned = is_aligned<Factory>(tensor);
          list.tensors[list.tensor_count] = tensor;
          list.first_tiles[list.tensor_count + 1] =
              list.first_tiles[list.tensor_count] + tile_count;
          ++list.tensor_count;
        }
        flush_list();
      });
}

}  // namespace gpurand::gpu
