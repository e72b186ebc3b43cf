// The elementwise kernel for arbitrary strides, and the choice between it and the vectorized one.
#include <bit>

#include "gpu/backend.h"
#include "gpu/portable/elementwise.cuh"
#include "gpu/tuning.h"

namespace gpurand::gpu {
namespace {

using tuning::elementwise::kThreadsPerBlock;

// Assigns each segment of up to `segment_size` elements to a group of 2^log2_group_size adjacent
// threads.
struct SegmentGroups {
  Segments segments;
  int segment_size, log2_group_size;

  __device__ int get_thread_rank() const {
    return static_cast<int>(threadIdx.x & ((1 << log2_group_size) - 1));
  }

  // Returns the segment of the caller's group, which is empty for a group past the last segment.
  __device__ __forceinline__ Segment get_segment() const {
    const uint32_t segment_index =
        blockIdx.x * (kThreadsPerBlock >> log2_group_size) + (threadIdx.x >> log2_group_size);
    const Segment segment = segments[min(segment_index, segments.count() - 1)];
    return {segment.base, segment.begin, segment_index < segments.count() ? segment.end : 0};
  }

  unsigned count_thread_blocks() const {
    return ceil_div(segments.count(), kThreadsPerBlock >> log2_group_size);
  }
};

// Chooses the group size and the segment size for threads that process N elements per iteration.
SegmentGroups make_segment_groups(const TensorLayout& layout, int N) {
  const int64_t batches_per_run = ceil_div(Segments::get_padded_run_length(layout, N), N);
  const int64_t batches_per_thread =
      std::clamp<int64_t>(layout.numel() / N >> tuning::strided::kLog2TargetThreadCount, 1,
                          tuning::strided::kMaxElementsPerThread / N);
  // If stream runs are interleaved, adjacent threads process adjacent runs, so groups have size 1.
  const auto min_group_size = min<uint64_t>(std::bit_ceil<uint64_t>(batches_per_run),
                                            tuning::strided::get_min_group_size(batches_per_run));
  const uint64_t group_size = count_interleaved_runs(layout) > 1
                                  ? 1
                                  : std::clamp<uint64_t>(batches_per_run / batches_per_thread,
                                                         min_group_size, kThreadsPerBlock);
  const int log2_group_size = static_cast<int>(std::bit_width(group_size)) - 1;
  const auto segment_size = static_cast<int>(
      N * compute_balanced_size(batches_per_run, batches_per_thread << log2_group_size));
  return {Segments(layout, segment_size, N), segment_size, log2_group_size};
}

// The elements per thread and iteration, whose raw bits fit in one Philox block.
template <class Factory>
constexpr int kElementsPerBatch =
    sizeof(typename Factory::RawBits) == 8                                           ? 2
    : sizeof(typename Factory::RawBits) == 2 && sizeof(typename Factory::Value) <= 2 ? 8
                                                                                     : 4;

template <class Factory>
constexpr int kMinBlocksPerSm = get_min_blocks_per_sm(
    sizeof(typename InputTraits<Factory>::Real) == 8 ? tuning::strided::kFloat64BlocksPerSm
    : HasSlowPath<typename ElementBatch<Factory, 1>::Sampler> || InputTraits<Factory>::kCount > 1
        ? tuning::strided::kHighRegisterUseBlocksPerSm
        : 0);

// Processes one segment per thread group, with scalar loads and stores. Selected for every layout
// that elementwise_vectorized_kernel does not support. A group transposes its raw bits through
// shared memory, so that adjacent threads access adjacent elements. With `has_joined_runs`, memory
// offsets count elements, and `offset_calculator` maps them to the tensor.
template <class RandomStream, class Factory>
__global__
__launch_bounds__(kThreadsPerBlock, kMinBlocksPerSm<Factory>) void elementwise_strided_kernel(
    const Factory factory, KeySource keys, typename Factory::Value* data, const Operands operands,
    const SegmentGroups thread_groups, bool has_joined_runs,
    const OffsetCalculator<int64_t> offset_calculator) {
  constexpr int N = kElementsPerBatch<Factory>;
  using RawBitsArray = Array<typename Factory::RawBits, N>;
  const Segment segment = thread_groups.get_segment();
  const ElementOffsets base = segment.base, step = thread_groups.segments.step();
  const RandomStream stream{keys.load(base.key)};
  ElementBatch<Factory, N> batch{
      factory, copy_table_to_shared<typename ElementBatch<Factory, N>::Sampler>(kThreadsPerBlock)};
  alignas(16) __shared__ typename Factory::RawBits shared_raw_bits[N * kThreadsPerBlock];
  const int thread_rank = thread_groups.get_thread_rank();
  const auto* transposed_raw_bits = shared_raw_bits + N * (threadIdx.x - thread_rank) + thread_rank;

  bool is_valid = true;
  GPURAND_NO_UNROLL
  for (int start = 0; start < thread_groups.segment_size;
       start += N << thread_groups.log2_group_size) {
    const auto get_position = [&](int i) {
      return start + thread_rank + (i << thread_groups.log2_group_size);
    };
    const auto is_in_bounds = [&](int i) {
      return segment.begin <= get_position(i) && get_position(i) < segment.end;
    };
    batch.load(operands, base.operands + step.operands * get_position(0),
               step.operands * (1 << thread_groups.log2_group_size), is_in_bounds);
    store_vectorized(shared_raw_bits + N * threadIdx.x,
                     generate_raw_bits_at<RawBitsArray>(
                         stream, static_cast<uint64_t>(base.index + start) / N + thread_rank));
    __syncthreads();
    RawBitsArray raw_bits;
    GPURAND_UNROLL
    for (int i = 0; i < N; ++i)
      raw_bits[i] = transposed_raw_bits[i << thread_groups.log2_group_size];
    is_valid &= batch.has_valid_inputs();
    const auto values = bit_cast<Array<typename Factory::Value, N>>(sample_with_fallback(
        batch, raw_bits, stream, [&](int i) { return base.index + get_position(i); }));
    GPURAND_UNROLL
    for (int i = 0; i < N; ++i) {
      if (!is_in_bounds(i)) continue;
      const int64_t memory_offset = base.memory + get_position(i) * step.memory;
      data[has_joined_runs ? offset_calculator.compute_offsets(static_cast<uint32_t>(memory_offset))
                           : memory_offset] = values[i];
    }
    __syncthreads();
  }
  batch.assert_valid(is_valid);
}

void launch_elementwise(const FillParams& params, const KeySource& keys, StreamKind stream_kind,
                        Stream stream) {
  params.shape.for_each_32bit_chunk([&](const TensorLayout& chunk) {
    if (try_run_vectorized(params, chunk, keys, stream_kind, stream)) return;
    const bool has_joined_runs =
        count_interleaved_runs(chunk) == 1 &&
        get_stream_run(chunk).size % tuning::strided::kEvenRunLength != 0 &&
        has_joinable_runs(chunk, tuning::strided::kJoinedRunLengthLimit);
    visit_factory(params, stream_kind,
                  [&]<class RandomStream, class Factory>(RandomStream, const Factory& factory) {
                    auto* data = static_cast<typename Factory::Value*>(params.data) +
                                 (has_joined_runs ? chunk.origin.memory : 0);
                    const SegmentGroups thread_groups =
                        make_segment_groups(has_joined_runs ? chunk.use_linear_offsets() : chunk,
                                            kElementsPerBatch<Factory>);
                    launch_kernel(elementwise_strided_kernel<RandomStream, Factory>,
                                  thread_groups.count_thread_blocks(), {kThreadsPerBlock}, stream,
                                  factory, keys, data, params.operands, thread_groups,
                                  has_joined_runs, make_memory_offset_calculator(chunk));
                  });
  });
}

}  // namespace

void run_elementwise(const FillParams& params, const KeySource& keys, Stream stream) {
  launch_elementwise(params, keys, StreamKind::kPortable, stream);
}

void run_aten_elementwise(const FillParams& params, const KeySource& key, Stream stream) {
  launch_elementwise(params, key, StreamKind::kAten, stream);
}

}  // namespace gpurand::gpu
