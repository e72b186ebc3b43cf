// Launch constants and kernel selection thresholds, grouped by kernel. They were tuned on H100 and
// H200, and none of them affects a result.
//
// A kLog2TargetThreadCount scales the work per thread with the problem: a thread gets
// `total_work >> kLog2TargetThreadCount` units, clamped. More units amortize the thread's setup;
// fewer keep a small problem parallel.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/compat/aten/gpu_config.h"
#include "gpurand/distributions/concepts.h"

namespace gpurand::gpu {

// The granularity of thread block sizes. No kernel relies on it as the hardware's wave size.
inline constexpr int kWarpSize = 32;
// The widest load or store of one thread.
inline constexpr int kVectorBytes = 16;
// CUDA's limit on gridDim.y.
inline constexpr int kMaxGridSizeY = 65535;

// Returns the second argument of __launch_bounds__; 0 leaves the choice to the compiler. Without a
// bound, nvcc raises occupancy by spilling registers or by recomputing loop invariants. On AMD the
// same bound would cause spills. A lower `block_count` allows more registers per thread.
constexpr int get_min_blocks_per_sm(int block_count) {
  return kVendor == Vendor::kNvidia ? block_count : 0;
}

namespace tuning {

// portable/fill.cu and portable/launch_plan.h.
namespace fill {

inline constexpr int kMaxThreadsPerBlock = 128;
inline constexpr int kLog2TargetThreadCount = 17;

// A sampler's size estimates the registers that its parameters occupy, so adding a member to a
// sampler can change the launch bounds of its kernels.
inline constexpr int kLargeSamplerBytes = 64, kVeryLargeSamplerBytes = 96;

// Selects kLowOccupancyBlocksPerSm in the kernels that otherwise use a higher bound or none. With
// fewer registers, nvcc serializes the computation of 64-bit values.
template <class Sampler>
constexpr bool kNeedsManyRegisters =
    sizeof(Sampler) >= kLargeSamplerBytes || sizeof(typename Sampler::RawBits) == 8;

template <class Sampler>
constexpr int kLowOccupancyBlocksPerSm =
    get_min_blocks_per_sm(sizeof(Sampler) >= kVeryLargeSamplerBytes ? 3 : 4);

// fill_interleaved_runs_kernel. 16 table lookups per vector would spill on Blackwell.
template <class Sampler>
constexpr int kInterleavedBlocksPerSm =
    HasTable<Sampler> && sizeof(typename Sampler::Value) == 1 ? get_min_blocks_per_sm(3)
                                                              : kLowOccupancyBlocksPerSm<Sampler>;

// One Philox block is too little instruction-level parallelism, so a thread computes this many
// vectors per iteration if each needs at most one Philox block.
inline constexpr int kUnrolledVectorsPerIteration = 2;
// Leaves registers for both vectors. Samplers with a table gain more from higher occupancy.
inline constexpr int kUnrolledBlocksPerSm = get_min_blocks_per_sm(7);

// fill_small_kernel has no setup, which makes it the fastest up to these element counts. The first
// applies where fill_contiguous_kernel, which has little setup, is the alternative.
inline constexpr int kMaxSmallContiguousElements = 1 << 12;
inline constexpr int kMaxSmallElements = 1 << 16;

// fill_contiguous_kernel. The limit doubles for a fill that has enough vectors to stay parallel.
inline constexpr int kMaxContiguousVectorsPerThread = 8;
inline constexpr int kLargeFillVectors = 1 << 23;
inline constexpr int kMaxLargeFillVectorsPerThread = 16;

// fill_long_runs_kernel. A stream run is long if it gives each thread of a warp its target number
// of vectors, up to kLongRunVectorsPerThread, to amortize the computation of its offsets and key.
inline constexpr int kLongRunVectorsPerThread = 10;
inline constexpr int kMaxLongRunVectorsPerThread = 16;

// fill_short_runs_kernel. Its thread blocks have up to this many threads if more than kWarpSize
// runs are interleaved. The launch bound keeps the registers per thread of the smaller blocks.
inline constexpr int kMaxStagingThreadsPerBlock = 256;
template <class Sampler>
constexpr int kStagingBlocksPerSm = kLowOccupancyBlocksPerSm<Sampler> / 2;
// With more interleaved runs than this, a warp's stores coalesce without staging.
inline constexpr int kMaxStagedRuns = kMaxStagingThreadsPerBlock, kMaxStagedRuns64Bit = 32;
// The staging buffer and a sampler's table must fit in 48 KB of shared memory together.
inline constexpr int kMaxStagingVectors = 2700;
// Odd, to avoid shared memory bank conflicts. A vector of 8-bit values needs the most stores.
inline constexpr int kMaxShortRunVectorsPerThread = 15, kMaxShortRunVectorsPerThread8Bit = 7;

// fill_interleaved_runs_kernel. Two warps that write parts of one 32-byte sector must not drift far
// apart, so segments are shorter where that happens.
inline constexpr int kMaxInterleavedVectorsPerThread = 15, kMaxInterleavedVectorsPerThread8Bit = 5;
inline constexpr int kMaxSplitSectorVectorsPerThread = 7;

}  // namespace fill

// Both elementwise kernels.
namespace elementwise {
inline constexpr int kThreadsPerBlock = 128;
}  // namespace elementwise

// elementwise_vectorized_kernel.
namespace vectorized {

// Launch bounds that avoid spills: float64 arithmetic and a slow path each need more registers.
inline constexpr int kBlocksPerSm = 6, kSlowPathBlocksPerSm = 5, kFloat64BlocksPerSm = 3;
// In loop iterations. Unlike an early load, a prefetch needs no registers.
inline constexpr int kPrefetchDistance = 2;

inline constexpr int kLog2TargetThreadCount = 18;
// Few vectors per thread keep the GPU's memory accesses close together. More amortize an expensive
// setup: the table copy of a compute-bound 16-bit sampler, or the search in a tensor list.
inline constexpr int kMaxVectorsPerThread = 3, kMaxComputeBoundVectorsPerThread = 16;
inline constexpr int kForeachVectorsPerThreadFactor = 2;

// The tensor list is a kernel argument. The limit is 32 KB from Volta on, and otherwise 4 KB.
#ifdef __CUDA_ARCH_LIST__
inline constexpr int kMaxTensorsPerLaunch = std::min({__CUDA_ARCH_LIST__}) >= 700 ? 320 : 40;
#else
inline constexpr int kMaxTensorsPerLaunch = 40;
#endif

}  // namespace vectorized

// elementwise_strided_kernel.
namespace strided {

// Launch bounds that avoid spills. The second is for a slow path or several inputs; other float32
// factories need no bound.
inline constexpr int kFloat64BlocksPerSm = 4, kHighRegisterUseBlocksPerSm = 5;

inline constexpr int kLog2TargetThreadCount = 17;
inline constexpr int kMaxElementsPerThread = 64;

// Returns the minimum thread group size for a stream run that takes one thread `iteration_count`
// iterations. Even a short run gets several threads, so that its stores coalesce.
constexpr int get_min_group_size(int64_t iteration_count) {
  return iteration_count < 8 ? 4 : iteration_count < 32 ? 8 : 16;
}

// Runs shorter than kJoinedRunLengthLimit would leave much of a thread group idle, so they are
// joined, unless their length is a multiple of kEvenRunLength and fills the group evenly.
inline constexpr int kJoinedRunLengthLimit = 512, kEvenRunLength = 64;

}  // namespace strided

// rejection_sampling_kernel.
namespace rejection {

inline constexpr int kThreadsPerBlock = 128;
// Launch bounds that avoid spills. float64 values need twice the registers.
inline constexpr int kBlocksPerSm = 8, kFloat64BlocksPerSm = 4;
// More elements per thread also average out the number of rejections.
inline constexpr int kLog2TargetThreadCount = 20;
inline constexpr int kMaxElementsPerThread = 64;

}  // namespace rejection

// compat/aten_cuda.cu.
namespace aten {

inline constexpr int kThreadsPerBlock = 128;

// aten_fill_scalar_kernel launches more threads, which is faster up to this element count.
inline constexpr int kMaxScalarElements = 1 << 17;
inline constexpr int kScalarRoundsPerThread = 2;

// aten_fill_vectorized_kernel. Only the variant with 4 elements per store has a launch bound.
template <int kElementsPerStore>
constexpr int kVectorizedBlocksPerSm = get_min_blocks_per_sm(kElementsPerStore == 4 ? 8 : 0);
// More rounds per thread amortize its setup; fewer keep the stores close together. The higher limit
// is for compute-bound samplers and 64-bit values.
inline constexpr int kTargetGridSizeY = 8;
inline constexpr int kMaxRoundsPerThread = 4, kMaxComputeBoundRoundsPerThread = 8;

}  // namespace aten

// vendor_fill_kernel. The orderings determine the thread block sizes in compat/vendor.cu.
namespace vendor {
// Leaves MRG32k3a the registers that it needs. Applies on AMD too.
inline constexpr int kBlocksPerSm = 3;
}  // namespace vendor

// The categorical kernels in sampling/row_ops.cu. Launch bounds are chosen to avoid spills.
namespace categorical {

// categorical_short_rows_kernel. A row of this many token groups would leave most of a warp idle.
inline constexpr int kMaxShortRowTokenGroups = 8;
inline constexpr int kShortRowThreadsPerBlock = 128, kShortRowBlocksPerSm = 2;

// categorical_split_rows_kernel and categorical_merge_splits_kernel.
inline constexpr int kSplitThreadsPerBlock = 256;
inline constexpr int kSplitBlocksPerSm = 3, kFloat64SplitBlocksPerSm = 2;
// The grid has several waves only if each thread block keeps enough iterations to amortize its
// setup.
inline constexpr int kMinIterationsPerSplit = 16, kMaxWaveCount = 8;

// categorical_filtered_kernel: the largest thread block that does not spill registers. NVIDIA
// architectures other than Hopper need more registers per thread.
#ifdef __CUDA_ARCH_LIST__
inline constexpr bool kNeedsMoreRegisters =
    std::min({__CUDA_ARCH_LIST__}) < 900 || std::max({__CUDA_ARCH_LIST__}) > 900;
#else
inline constexpr bool kNeedsMoreRegisters = false;
#endif
template <class Real>
constexpr int kFilteredThreadsPerBlock =
    sizeof(Real) == 8 ? 512 : (kNeedsMoreRegisters ? 640 : 768);
inline constexpr int kFilteredBlocksPerSm = 1;

}  // namespace categorical

// for_each_work_item_kernel, which runs multinomial and randperm.
namespace work_items {

// The launch bound avoids spills.
inline constexpr int kThreadsPerBlock = 128, kBlocksPerSm = 3;
// A thread's elements share the round keys of their row.
inline constexpr int kRandpermElementsPerThread = 4;

}  // namespace work_items

// normalize_rows_kernel.
namespace normalization {

inline constexpr int kLog2MaxGroupSize = 9;
inline constexpr int kMinThreadsPerBlock = 128, kMaxThreadsPerBlock = 1 << kLog2MaxGroupSize;
// The launch bound avoids spills.
inline constexpr int kBlocksPerSm = 2;

// A longer row gives each thread more elements, to amortize the deeper reduction.
constexpr int get_log2_elements_per_thread(int log2_row_length) {
  return log2_row_length <= 6 ? 3 : log2_row_length <= 9 ? 4 : 5;
}

}  // namespace normalization

// sobol_fill_kernel.
namespace sobol {

inline constexpr int kThreadsPerBlock = 256;
// A tile has fewer than 2^18 values and about 2^17, one per thread, but at least 2^5 points, so
// that it covers whole cache lines.
inline constexpr int kLog2MaxTileValues = 18, kLog2MinTileSize = 5;
inline constexpr int kLog2TargetThreadCount = 18;
inline constexpr int kMaxTilesPerThread = 64;

}  // namespace sobol

// fold_in_kernel.
namespace keys {
inline constexpr int kThreadsPerBlock = 128;
}  // namespace keys

}  // namespace tuning
}  // namespace gpurand::gpu
