// Fill kernels for the portable stream, one for each LaunchPlan::Kind. A vector is the 16 bytes of
// values that a thread computes and stores together.
//
// Tiles and segments are aligned in the stream, so they can start before the tensor. The kernels
// with masked stores hold the address of such a start, but never access it: adding a signed offset
// at each store instead costs registers and lowers occupancy.
#include "gpu/backend.h"
#include "gpu/portable/launch_plan.h"
#include "gpu/primitives/shared_staging.cuh"
#include "gpu/primitives/shared_table.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/tuning.h"
#include "gpurand/detail/vector_access.h"
#include "gpurand/sample.h"

namespace gpurand::gpu {
namespace {

using tuning::fill::kMaxStagingThreadsPerBlock;
using tuning::fill::kMaxThreadsPerBlock;

template <class Sampler>
constexpr int kVectorSize = kVectorBytes / sizeof(typename Sampler::Value);

template <class Sampler>
using VectorRawBits = Array<typename Sampler::RawBits, kVectorSize<Sampler>>;

// A thread computes several vectors together if each needs at most one Philox block.
template <class Sampler>
constexpr int kVectorsPerIteration =
    sizeof(VectorRawBits<Sampler>) <= sizeof(PhiloxBlock<>) && !BitwiseSampler<Sampler>
        ? tuning::fill::kUnrolledVectorsPerIteration
        : 1;

template <class Sampler>
constexpr int kMinBlocksPerSm =
    tuning::fill::kNeedsManyRegisters<Sampler> ? tuning::fill::kLowOccupancyBlocksPerSm<Sampler>
    : kVectorsPerIteration<Sampler> > 1 && !HasTable<Sampler> ? tuning::fill::kUnrolledBlocksPerSm
                                                              : 0;

// Returns vector `first_vector + step` of the stream, which must be in the same Philox counter
// range as `first_vector`.
template <class Sampler>
__device__ __forceinline__ PhiloxBlock<> sample_vector(const Sampler& sampler,
                                                       const PortableStream& stream,
                                                       uint64_t first_vector, int step) {
  return bit_cast<PhiloxBlock<>>(
      sample_values<kVectorSize<Sampler>>(sampler, stream, first_vector, step));
}

// Stores `vector_count` vectors of one counter range at `out`, at most 32 per thread. Every thread
// of the block must call this with the same arguments. A vector that needs the slow path is
// deferred until after the loop, since a branch in the loop would slow down every vector.
template <class Sampler, class Value>
__device__ __forceinline__ void store_counter_range(const Sampler& sampler,
                                                    const PortableStream& stream,
                                                    uint64_t first_vector, int vector_count,
                                                    Value* out, int threads_per_block) {
  constexpr int N = kVectorSize<Sampler>;
  constexpr int K = kVectorsPerIteration<Sampler>;
  uint32_t deferred_mask = 0;  // one bit per vector, the last in bit 0
  int step = threadIdx.x;
  Value* destination = out + step * N;
  GPURAND_NO_UNROLL
  for (; step < vector_count;
       step += K * threads_per_block, destination += K * threads_per_block * N) {
    Array<PhiloxBlock<>, K> vectors;
    Array<bool, K> is_deferred{};
    GPURAND_UNROLL
    for (int k = 0; k < K; ++k) {
      if constexpr (HasSlowPath<Sampler>) {
        is_deferred[k] = sample_fast_path(sampler,
                                          generate_raw_bits_at<VectorRawBits<Sampler>>(
                                              stream, first_vector, step + k * threads_per_block),
                                          vectors[k]);
      } else {
        vectors[k] = sample_vector(sampler, stream, first_vector, step + k * threads_per_block);
      }
    }
    GPURAND_UNROLL
    for (PhiloxBlock<>& vector : vectors.elements) force_into_registers(vector);
    GPURAND_UNROLL
    for (int k = 0; k < K; ++k) {
      if (!is_deferred[k] && (k == 0 || step + k * threads_per_block < vector_count))
        store_vectorized(destination + k * threads_per_block * N, vectors[k]);
      deferred_mask = 2 * deferred_mask + is_deferred[k];
    }
  }
  for_each_set_bit(deferred_mask, [&](int bit_index) {
    if (const int deferred_step = step - (1 + bit_index) * threads_per_block;
        deferred_step < vector_count)
      store_vectorized(out + deferred_step * N,
                       sample_vector(sampler, stream, first_vector, deferred_step));
  });
}

// Calls store(vector) on the calling thread for `vector_count` vectors, starting with the one that
// contains position 0 of `segment`.
template <class Sampler, class Store>
__device__ __forceinline__ void for_each_segment_vector(const Sampler& sampler, Key key,
                                                        const Segment& segment, int vector_count,
                                                        const Store& store) {
  const uint64_t start_vector = static_cast<uint64_t>(segment.base.index) / kVectorSize<Sampler>;
  for_each_counter_range<VectorRawBits<Sampler>>(
      start_vector, vector_count,
      [&](uint64_t first_vector, int range_size, int /*completed_count*/) {
        GPURAND_NO_UNROLL
        for (int step = 0; step < range_size; ++step)
          store(sample_vector(sampler, {key}, first_vector, step));
      });
}

// Computes one element per thread, for any layout. Selected for small tensors: it spends a Philox
// block on each element, but has no setup.
template <class Sampler>
__global__ __launch_bounds__(kMaxThreadsPerBlock, kMinBlocksPerSm<Sampler>) void fill_small_kernel(
    Sampler sampler, KeySource keys, typename Sampler::Value* out, uint32_t element_count,
    ElementOffsets origin, const OffsetCalculator<ElementOffsets> offset_calculator) {
  const uint32_t element_index = blockIdx.x * kMaxThreadsPerBlock + threadIdx.x;
  if (element_index >= element_count) return;
  const ElementOffsets offsets = origin + offset_calculator.compute_offsets(element_index);
  out[offsets.memory] =
      sample_values<1>(sampler, PortableStream{keys.load(offsets.key)}, offsets.index)[0];
}

// Computes one tile per thread block and stores it directly from registers, which is the cheapest
// path. Selected for a single contiguous stream run whose vectors are aligned in memory. The tensor
// is elements [begin, end), counted from vector `first_vector`; `out` is the address of element 0.
template <class Sampler>
__global__ __launch_bounds__(
    kMaxThreadsPerBlock,
    kMinBlocksPerSm<Sampler>) void fill_contiguous_kernel(Sampler base_sampler, KeySource keys,
                                                          typename Sampler::Value* out,
                                                          uint64_t first_vector, int begin, int end,
                                                          int vectors_per_tile) {
  constexpr int N = kVectorSize<Sampler>;
  const PortableStream stream{keys.load()};
  const auto sampler =
      bind_shared_table(base_sampler, copy_table_to_shared<Sampler>(kMaxThreadsPerBlock));
  const int tile_begin = blockIdx.x * vectors_per_tile;
  if (tile_begin * N >= begin && (tile_begin + vectors_per_tile) * N <= end)
    return store_counter_range(sampler, stream, first_vector + tile_begin, vectors_per_tile,
                               out + tile_begin * N, kMaxThreadsPerBlock);
  GPURAND_NO_UNROLL
  for (int step = threadIdx.x, index;
       step < vectors_per_tile && (index = (tile_begin + step) * N) < end;
       step += kMaxThreadsPerBlock)
    store_range_aligned(out + index,
                        sample_vector(sampler, stream, first_vector + tile_begin, step),
                        begin - index, end - index);
}

// Computes one segment per thread block. Selected for stream runs that are long enough to amortize
// the computation of their offsets and key. Without `has_aligned_vectors`, the values are staged in
// shared memory, which costs about a third more.
template <class Sampler>
__global__ __launch_bounds__(
    kMaxThreadsPerBlock,
    kMinBlocksPerSm<Sampler>) void fill_long_runs_kernel(Sampler base_sampler, KeySource keys,
                                                         typename Sampler::Value* out,
                                                         bool has_aligned_vectors,
                                                         const Segments segments) {
  constexpr int N = kVectorSize<Sampler>;
  const Segment segment = segments[blockIdx.x];
  const PortableStream stream{keys.load(segment.base.key)};
  const auto sampler = bind_shared_table(base_sampler, copy_table_to_shared<Sampler>(blockDim.x));
  const auto store_vectors = [&](auto* destination) {
    for_each_counter_range<VectorRawBits<Sampler>>(
        static_cast<uint64_t>(segment.base.index) / N, (segment.end + N - 1) / N,
        [&](uint64_t first_vector, int vector_count, int completed_count) {
          store_counter_range(sampler, stream, first_vector, vector_count,
                              destination + completed_count * N, blockDim.x);
        });
  };
  if (has_aligned_vectors) return store_vectors(out + segment.base.memory);
  auto* staged = reinterpret_cast<typename Sampler::Value*>(staging_buffer);
  store_vectors(staged);
  __syncthreads();

  const auto [base, begin, end] = segment;
  if (segments.step().memory == 1)
    return store_staging_buffer<StagingAlignment::kArbitrary>(out, base.memory, begin,
                                                              max(begin, end));
  for (int index = begin + threadIdx.x; index < end; index += blockDim.x)
    out[base.memory + index * segments.step().memory] = staged[index];
}

// Computes one segment per thread. Selected for stream runs that are short, or of which few are
// interleaved. The thread block stages a range of the output in shared memory, which costs a store
// there per element but coalesces the global stores. The memory offsets of `segments` count
// elements in memory order; unless `is_contiguous`, `offset_calculator` maps them to the tensor.
template <class Sampler>
__global__ __launch_bounds__(
    kMaxStagingThreadsPerBlock,
    tuning::fill::kStagingBlocksPerSm<
        Sampler>) void fill_short_runs_kernel(Sampler base_sampler, KeySource keys,
                                              typename Sampler::Value* out, const Segments segments,
                                              bool has_aligned_vectors, bool is_contiguous,
                                              const OffsetCalculator<int64_t> offset_calculator) {
  using Value = typename Sampler::Value;
  constexpr int N = kVectorSize<Sampler>;
  __shared__ int block_begin, block_end;

  const uint32_t segment_index = blockIdx.x * blockDim.x + threadIdx.x;
  const Segment segment = segments[min(segment_index, segments.count() - 1)];
  const Key key = keys.load(segment.base.key);
  const auto base = static_cast<int>(segment.base.memory);
  const auto stride = static_cast<int>(segments.step().memory);
  if (threadIdx.x == 0) block_begin = base + min(segment.begin, segment.end) * stride;
  if (threadIdx.x == blockDim.x - 1) block_end = base + (segment.end - 1) * stride + 1;
  const auto sampler = bind_shared_table(base_sampler, copy_table_to_shared<Sampler>(blockDim.x));
  __syncthreads();

  const int begin = block_begin, end = block_end;
  const int origin = begin - get_misalignment<N>(out + begin);
  auto* staged = reinterpret_cast<Value*>(staging_buffer);
  const int alignment_offset = segment.get_alignment_offset(N);
  Value* destination = staged + (base - origin - alignment_offset * stride);
  int remaining_count = alignment_offset + segment.end;
  uint32_t begin_mask = ~0u << (alignment_offset + segment.begin);
  const int vector_count = segment_index < segments.count() ? (remaining_count + N - 1) / N : 0;
  for_each_segment_vector(sampler, key, segment, vector_count, [&](const PhiloxBlock<>& values) {
    const uint32_t store_mask = begin_mask & ~(~0u << min(remaining_count, N));
    // Scalar stores of aligned vectors would use only a quarter of the shared memory banks.
    if (has_aligned_vectors) {
      store_vectorized(destination, values);
    } else if (stride == 1) {
      store_masked(destination, values, store_mask);
    } else {
      store_masked(destination, values, store_mask, stride);
    }
    begin_mask = ~0u;
    remaining_count -= N;
    destination += N * stride;
  });
  __syncthreads();

  if (is_contiguous) {
    store_staging_buffer<StagingAlignment::kMatchesOutput>(out + origin, 0, begin - origin,
                                                           max(begin, end) - origin);
  } else {
    for (int index = begin + threadIdx.x; index < end; index += blockDim.x) {
      out[offset_calculator.compute_offsets(index)] = staged[index - origin];
    }
  }
}

// Computes one segment per thread, with a scalar store per element. Selected if more stream runs
// are interleaved than a thread block can stage, as in a transposed matrix: adjacent threads then
// write adjacent addresses.
template <class Sampler>
__global__ __launch_bounds__(
    kMaxThreadsPerBlock,
    tuning::fill::kInterleavedBlocksPerSm<
        Sampler>) void fill_interleaved_runs_kernel(Sampler sampler, KeySource keys,
                                                    typename Sampler::Value* out,
                                                    const Segments segments) {
  constexpr int N = kVectorSize<Sampler>;
  const uint32_t segment_index = blockIdx.x * blockDim.x + threadIdx.x;
  if (segment_index >= segments.count()) return;
  const Segment segment = segments[segment_index];
  const int64_t stride = segments.step().memory;
  out += segment.base.memory;
  // If runs start at arbitrary positions in a vector, each iteration combines two vectors, so that
  // all threads store the same columns at the same time.
  const bool needs_shift = segments.alignment() < N;
  const int byte_shift = segment.get_alignment_offset(N) * sizeof *out;
  int index = needs_shift ? -N : 0;
  auto* destination = out + index * stride;
  PhiloxBlock<> previous_vector{};
  for_each_segment_vector(sampler, keys.load(segment.base.key), segment,
                          (segment.end - index + N - 1) / N, [&](const PhiloxBlock<>& vector) {
                            PhiloxBlock<> values = vector;
                            if (needs_shift)
                              values = extract_shifted_vector<typename Sampler::Value>(
                                  previous_vector, vector, byte_shift / 4, byte_shift % 4 * 8);
                            if (index >= segment.begin && index + N <= segment.end) {
                              store_range(destination, values, 0, N, stride);
                            } else if (index >= 0) {
                              store_range(destination, values, segment.begin - index,
                                          segment.end - index, stride);
                            }
                            previous_vector = vector;
                            index += N;
                            destination += N * stride;
                          });
}

template <class Sampler>
void launch_fill(const Sampler& sampler, const KeySource& keys, typename Sampler::Value* data,
                 const TensorLayout& layout, Stream stream) {
  constexpr int N = kVectorSize<Sampler>;
  const auto [kind, threads_per_block, vectors_per_segment, alignment, has_aligned_vectors] =
      LaunchPlan(layout, N, get_misalignment<N>(data), kVectorsPerIteration<Sampler>);
  if (kind == LaunchPlan::kSmall) {
    return launch_kernel(fill_small_kernel<Sampler>,
                         static_cast<unsigned>(ceil_div(layout.numel(), threads_per_block)),
                         {threads_per_block}, stream, sampler, keys, data,
                         static_cast<uint32_t>(layout.numel()), layout.origin,
                         make_offset_calculator(layout.sort_by_memory_stride()));
  }
  if (kind == LaunchPlan::kContiguous) {
    // A tile's size is a power of two and it is aligned in the stream, so it never crosses a
    // counter range boundary.
    const auto begin = static_cast<int>(layout.origin.index % (vectors_per_segment * N));
    const auto end = static_cast<int>(begin + layout.numel());
    // Integer arithmetic, since the first tile can start before the allocation.
    const uintptr_t first_tile_address =
        reinterpret_cast<uintptr_t>(data + layout.origin.memory) - begin * sizeof *data;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the pointer is only a kernel argument.
    auto* first_tile = reinterpret_cast<typename Sampler::Value*>(first_tile_address);
    return launch_kernel(fill_contiguous_kernel<Sampler>,
                         static_cast<unsigned>(ceil_div(end, vectors_per_segment * N)),
                         {threads_per_block}, stream, sampler, keys, first_tile,
                         (layout.origin.index - begin) / N, begin, end, vectors_per_segment);
  }
  const Segments segments(kind == LaunchPlan::kShortRuns ? layout.remove_gaps() : layout,
                          vectors_per_segment * N, alignment);
  const auto block_count = static_cast<unsigned>(ceil_div(segments.count(), threads_per_block));
  switch (kind) {
    case LaunchPlan::kLongRuns:
      return launch_kernel(
          fill_long_runs_kernel<Sampler>, segments.count(),
          {threads_per_block, has_aligned_vectors ? 0 : kVectorBytes * (vectors_per_segment + 1)},
          stream, sampler, keys, data, has_aligned_vectors, segments);
    case LaunchPlan::kShortRuns: {
      const TensorLayout memory_layout = layout.merge_in_memory_order();
      return launch_kernel(
          fill_short_runs_kernel<Sampler>, block_count,
          {threads_per_block, kVectorBytes * (threads_per_block * vectors_per_segment + 1)}, stream,
          sampler, keys, data + layout.origin.memory, segments, has_aligned_vectors,
          memory_layout.is_contiguous(), make_memory_offset_calculator(memory_layout));
    }
    default:
      return launch_kernel(fill_interleaved_runs_kernel<Sampler>, block_count, {threads_per_block},
                           stream, sampler, keys, data, segments);
  }
}

}  // namespace

void fill_portable(const FillParams& params, const KeySource& keys, Stream stream) {
  visit_portable_sampler(
      params.distribution, params.dtype, [&]<class Sampler>(const Sampler& sampler) {
        if constexpr (RejectionSampler<Sampler>) {
          fill_by_rejection(params, keys, stream);
        } else if constexpr (SamplerFactory<Sampler>) {
          run_elementwise(params, keys, stream);
        } else {
          params.shape.for_each_32bit_chunk([&](const TensorLayout& chunk) {
            launch_fill(sampler, keys, static_cast<typename Sampler::Value*>(params.data), chunk,
                        stream);
          });
        }
      });
}

}  // namespace gpurand::gpu
