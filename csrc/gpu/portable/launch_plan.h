// Selects the kernel and the launch geometry of a portable fill.
#pragma once

#include <algorithm>
#include <bit>

#include "common/layout/segments.h"
#include "gpu/tuning.h"

namespace gpurand::gpu {

// A stream run is a sequence of elements with one key and consecutive stream indices. A segment is
// the part of a run that one thread or thread block computes.
class LaunchPlan {
 public:
  enum Kind : uint8_t {
    kSmall,            // one thread per element
    kContiguous,       // one thread block per tile of the only run
    kLongRuns,         // one thread block per segment
    kShortRuns,        // one thread per segment, staged in shared memory
    kInterleavedRuns,  // one thread per segment, with adjacent threads on adjacent runs
  };

  Kind kind = kSmall;
  int threads_per_block = tuning::fill::kMaxThreadsPerBlock;
  int vectors_per_segment = 0;  // or per tile
  int segment_alignment;        // in stream indices
  bool has_aligned_vectors;     // whether every run consists of whole vectors, aligned in memory

  // A 16-byte vector has `vector_size` elements, and memory offset 0 is `misalignment` elements
  // past a vector boundary. With kContiguous and kLongRuns, a thread computes
  // `vectors_per_iteration` vectors together.
  LaunchPlan(const TensorLayout& layout, int vector_size, int misalignment,
             int vectors_per_iteration)
      : segment_alignment(vector_size) {
    using namespace tuning::fill;
    const Dimension run = get_stream_run(layout);
    const int64_t vectors_per_run = count_vectors_per_run(layout, vector_size);
    bool is_aligned =
        run.step.memory == 1 &&
        (misalignment + layout.origin.memory - layout.origin.index) % vector_size == 0;
    for (const Dimension& dim : get_outer_dimensions(layout))
      is_aligned &= (dim.step.memory - dim.step.index) % vector_size == 0;
    has_aligned_vectors = is_aligned && vectors_per_run * vector_size == run.size;

    const bool is_single_run = run.size == layout.numel();
    const bool is_contiguous = is_aligned && is_single_run && layout.origin.key == 0;
    if (layout.numel() <= (is_contiguous ? kMaxSmallContiguousElements : kMaxSmallElements)) return;

    const int64_t vector_count = layout.numel() / vector_size;
    const int64_t interleaved_run_count = count_interleaved_runs(layout);
    const bool is_8bit = vector_size == kVectorBytes, is_64bit = vector_size == kVectorBytes / 8;
    if (is_contiguous) {
      kind = kContiguous;
      const int max_vectors = vector_count >= kLargeFillVectors ? kMaxLargeFillVectorsPerThread
                                                                : kMaxContiguousVectorsPerThread;
      const int vectors_per_thread =
          compute_vectors_per_thread(vector_count, max_vectors, vectors_per_iteration);
      vectors_per_segment =
          threads_per_block * static_cast<int>(std::bit_floor<unsigned>(vectors_per_thread));
    } else if (interleaved_run_count == 1 &&
               (is_single_run ||
                vectors_per_run >= kWarpSize * compute_vectors_per_thread(
                                                   vector_count, kLongRunVectorsPerThread))) {
      kind = kLongRuns;
      const int vectors_per_thread = compute_vectors_per_thread(
          vector_count, kMaxLongRunVectorsPerThread, vectors_per_iteration);
      const int vectors_per_warp_iteration = kWarpSize * vectors_per_iteration;
      const int64_t balanced_size =
          compute_balanced_size(vectors_per_run, kMaxThreadsPerBlock * vectors_per_thread);
      vectors_per_segment = static_cast<int>(vectors_per_warp_iteration *
                                             ceil_div(balanced_size, vectors_per_warp_iteration));
      threads_per_block = static_cast<int>(
          kWarpSize * ceil_div(vectors_per_segment, kWarpSize * vectors_per_thread));
    } else if (interleaved_run_count <= (is_64bit ? kMaxStagedRuns64Bit : kMaxStagedRuns)) {
      kind = kShortRuns;
      const int max_threads =
          interleaved_run_count > kWarpSize ? kMaxStagingThreadsPerBlock : kMaxThreadsPerBlock;
      threads_per_block =
          static_cast<int>(max_threads / interleaved_run_count * interleaved_run_count);
      const int max_vectors = is_8bit ? kMaxShortRunVectorsPerThread8Bit
                                      : min(kMaxShortRunVectorsPerThread,
                                            (kMaxStagingVectors / threads_per_block - 1) | 1);
      split_runs(layout.remove_gaps(), vector_size,
                 compute_vectors_per_thread(vector_count, max_vectors));
    } else {
      kind = kInterleavedRuns;
      const bool splits_sectors = run.step.memory % (2 * vector_size) != 0;
      const int max_vectors = is_8bit          ? kMaxInterleavedVectorsPerThread8Bit
                              : splits_sectors ? kMaxSplitSectorVectorsPerThread
                                               : kMaxInterleavedVectorsPerThread;
      split_runs(layout, vector_size, compute_vectors_per_thread(vector_count, max_vectors));
    }
  }

 private:
  static int64_t count_vectors_per_run(const TensorLayout& layout, int vector_size) {
    return ceil_div(Segments::get_padded_run_length(layout, vector_size), vector_size);
  }

  // Returns a multiple of `granularity`, at most `max_vectors`.
  static int compute_vectors_per_thread(int64_t vector_count, int max_vectors,
                                        int granularity = 1) {
    const int64_t target = vector_count >> tuning::fill::kLog2TargetThreadCount;
    return static_cast<int>(std::clamp<int64_t>(target, granularity, max_vectors)) / granularity *
           granularity;
  }

  // Splits the runs into one segment per thread, of about `target_vectors` vectors.
  void split_runs(const TensorLayout& layout, int vector_size, int target_vectors) {
    // Interleaved runs are split at the same columns, wherever their vectors begin in the stream.
    const Dimension run = get_stream_run(layout);
    for (const Dimension& dim : get_outer_dimensions(layout)) {
      if (dim.step.memory < run.step.memory && dim.step.index % vector_size != 0)
        segment_alignment = 1;
    }
    const int64_t vectors_per_run = segment_alignment == 1
                                        ? ceil_div(run.size, vector_size)
                                        : count_vectors_per_run(layout, vector_size);
    vectors_per_segment = static_cast<int>(compute_balanced_size(vectors_per_run, target_vectors));
    // An odd count avoids shared memory bank conflicts between the threads of one run.
    if (vectors_per_run > 2 * vectors_per_segment) vectors_per_segment |= 1;
  }
};

}  // namespace gpurand::gpu
