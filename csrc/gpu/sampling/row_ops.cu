// Kernels for categorical, multinomial and randperm.
#include <bit>

#include "common/sampling/thread_group.h"
#include "gpu/primitives/group_reduce.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/sampling/row_ops.h"
#include "gpu/tuning.h"

namespace gpurand::gpu {
namespace {

using namespace tuning::categorical;

// Maps the bits of a float to an int with the same order, and back: it is its own inverse. The
// score bound is decoded in the inner loop, and this needs fewer instructions than
// from_ordered_bits.
__device__ __forceinline__ int flip_negative_magnitude(int bits) {
  return bits ^ (bits >> 31 & INT32_MAX);
}

// A relaxed atomic load from shared memory, at thread block scope. cuda::atomic_ref needs sm_60.
__device__ __forceinline__ int load_shared_relaxed(int* address) {
#ifdef __HIP__
  return __hip_atomic_load(address, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
#else
  const auto shared_address = static_cast<uint32_t>(__cvta_generic_to_shared(address));
  int value;
#if __CUDA_ARCH__ >= 700
  asm volatile("ld.relaxed.cta.shared.s32 %0, [%1];" : "=r"(value) : "r"(shared_address));
#else
  // Before sm_70, PTX expresses a relaxed load as ld.volatile.
  asm volatile("ld.volatile.shared.s32 %0, [%1];" : "=r"(value) : "r"(shared_address));
#endif
  return value;
#endif
}

// A thread block of up to kMaxThreads threads, as the thread group of GumbelArgmax.
template <int kMaxThreads>
class BlockThreadGroup {
 public:
  __device__ __forceinline__ static int get_thread_rank() { return static_cast<int>(threadIdx.x); }
  __device__ __forceinline__ static int size() { return static_cast<int>(blockDim.x); }

  // Whether find_kth_largest found no candidate in the caller's token group of `iteration`.
  __device__ bool is_filtered_out(int iteration) const {
    return (candidate_mask_ >> iteration % 32 & 1) == 0;
  }

  // Every thread of the block must call this, and every thread gets the result.
  template <class T, class Combine>
  __device__ __forceinline__ static T reduce(T value, const Combine& combine) {
    return reduce_thread_group(value, combine, get_thread_rank(), size(), get_temp_storage<T>());
  }

  // Any thread may call this. It may return a stale, lower bound, which only causes more exact
  // scores to be computed.
  __device__ __forceinline__ static float get_score_lower_bound() {
    return bit_cast<float>(flip_negative_magnitude(load_shared_relaxed(get_ordered_bound())));
  }

  // Any thread may call this. A `score` of NaN fails the comparison and leaves the bound unchanged.
  __device__ __forceinline__ static void update_score_lower_bound(float score) {
    if (!(score > get_score_lower_bound())) return;
    atomicMax(get_ordered_bound(), flip_negative_magnitude(bit_cast<int>(score)));
  }

  // Every thread of the block must call this, before any other access to the bound.
  __device__ __forceinline__ static void reset_score_lower_bound() {
    if (get_thread_rank() == 0)
      *get_ordered_bound() = flip_negative_magnitude(bit_cast<int, float>(-INFINITY));
    __syncthreads();
  }

  template <class Real>
  __device__ __forceinline__ static auto generate_raw_bits(const LogitRow<Real>& row,
                                                           int token_group) {
    return row.generate_raw_bits(token_group);
  }

  // Returns the k-th largest value of `row`. Every thread of the block must call this with the
  // maximum of its token groups, and every thread gets the result. The k-th largest `thread_max` is
  // a threshold that few values reach. Usually there is at most one such candidate per thread;
  // otherwise the search falls back to counting passes over the row.
  template <class Real>
  __device__ __forceinline__ Real find_kth_largest(const LogitRow<Real>& row, int64_t k,
                                                   Real thread_max) {
    const auto find_kth_largest_in_block = [&](Real value) {
      return find_largest_satisfying<Real>(
          [&](Real bound) { return __syncthreads_count(value >= bound) >= k; },
          row.get_significant_bit_count());
    };
    if (k >= size()) return find_kth_largest_by_counting(row, k, *this);
    __shared__ int candidate_count;
    if (get_thread_rank() == 0) candidate_count = 0;
    const Real threshold = max(find_kth_largest_in_block(thread_max), row.get_min_unmasked_value());
    Real* candidates = get_temp_storage<Real>();
    uint32_t candidate_mask = 0;
    int candidate_index = 0;
    candidate_mask_ = thread_max >= threshold ? ~0u : 0;
    row.for_each_group(*this, 0, row.group_count, [&](int token_group, const auto& values) {
      if (row.reduce_max(values) < threshold) return;
      candidate_mask |= 1u << token_group / size() % 32;
      GPURAND_UNROLL
      for (const Real value : values.elements) {
        if (!(value >= threshold) || candidate_index >= kMaxThreads) continue;
        candidate_index = atomicAdd(&candidate_count, 1);
        if (candidate_index < kMaxThreads) candidates[candidate_index] = value;
      }
    });
    candidate_mask_ = candidate_mask;
    __syncthreads();
    if (candidate_count > size()) return find_kth_largest_by_counting(row, k, *this);
    return find_kth_largest_in_block(get_thread_rank() < candidate_count
                                         ? candidates[get_thread_rank()]
                                         : row.get_masked_value());
  }

 private:
  template <class T>
  __device__ __forceinline__ static T* get_temp_storage() {
    return reinterpret_cast<T*>(get_shared_words());
  }
  __device__ __forceinline__ static uint4* get_shared_words() {
    __shared__ uint4 words[kMaxThreads * sizeof(ScoredIndex) / sizeof(uint4)];
    return words;
  }
  __device__ __forceinline__ static int* get_ordered_bound() {
    __shared__ int ordered_bound;
    return &ordered_bound;
  }

  uint32_t candidate_mask_ = ~0u;  // bit i covers the iterations that equal i modulo 32
};

// Samples one row per thread. Selected for rows so short that most of a thread block would idle.
template <class Real>
__global__ __launch_bounds__(
    kShortRowThreadsPerBlock,
    get_min_blocks_per_sm(
        kShortRowBlocksPerSm)) void categorical_short_rows_kernel(const CategoricalParams params) {
  const uint32_t row_index = blockIdx.x * kShortRowThreadsPerBlock + threadIdx.x;
  SingleThreadGroup thread_group;
  if (row_index < params.rows.count)
    params.store_result(row_index, params.sample_categorical<Real>(row_index, thread_group));
}

// Finds the Gumbel argmax of one split of a row per thread block, in one pass. Selected if there
// are no filters, since splits are then independent and let few rows occupy the whole GPU. Writes
// to `split_results` if `split_count` exceeds 1, and otherwise to the output.
template <class Real>
__global__ __launch_bounds__(
    kSplitThreadsPerBlock,
    get_min_blocks_per_sm(
        sizeof(Real) == 4
            ? kSplitBlocksPerSm
            : kFloat64SplitBlocksPerSm)) void categorical_split_rows_kernel(const CategoricalParams
                                                                                params,
                                                                            int split_count,
                                                                            ScoredIndex*
                                                                                split_results,
                                                                            uint32_t first_block) {
  BlockThreadGroup<kSplitThreadsPerBlock> thread_group;
  const uint32_t block_index = first_block + blockIdx.x, row_index = block_index / split_count;
  const ScoredIndex argmax = params.find_argmax_in_split<Real>(
      row_index, static_cast<int>(block_index % split_count), split_count, thread_group);
  if (threadIdx.x != 0) return;
  if (split_count == 1) return params.store_result(row_index, argmax);
  split_results[block_index] = argmax;
}

// Reduces the `split_results` of one row per thread block, and writes the output. Runs after
// categorical_split_rows_kernel if `split_count` exceeds 1.
__global__ __launch_bounds__(kSplitThreadsPerBlock) void categorical_merge_splits_kernel(
    const CategoricalParams params, int split_count, const ScoredIndex* split_results) {
  ScoredIndex argmax;
  for (int split_index = static_cast<int>(threadIdx.x); split_index < split_count;
       split_index += blockDim.x)
    argmax = ScoredIndex::select_max(argmax, split_results[blockIdx.x * split_count + split_index]);
  argmax = BlockThreadGroup<kSplitThreadsPerBlock>::reduce(
      argmax,
      [](const ScoredIndex& a, const ScoredIndex& b) { return ScoredIndex::select_max(a, b); });
  if (threadIdx.x == 0) params.store_result(blockIdx.x, argmax);
}

// Samples one row per thread block, in two or three passes. Selected if there are filters, whose
// threshold depends on the whole row.
template <class Real>
__global__ __launch_bounds__(
    kFilteredThreadsPerBlock<Real>,
    get_min_blocks_per_sm(
        kFilteredBlocksPerSm)) void categorical_filtered_kernel(const CategoricalParams params,
                                                                uint32_t first_block) {
  BlockThreadGroup<kFilteredThreadsPerBlock<Real>> thread_group;
  const ScoredIndex argmax =
      params.sample_categorical<Real>(first_block + blockIdx.x, thread_group);
  if (threadIdx.x == 0) params.store_result(first_block + blockIdx.x, argmax);
}

// Calls step(work_item_index) on one thread per work item. Runs randperm and each step of
// multinomial, whose work items are independent.
template <class Step>
__global__ __launch_bounds__(
    tuning::work_items::kThreadsPerBlock,
    get_min_blocks_per_sm(
        tuning::work_items::kBlocksPerSm)) void for_each_work_item_kernel(const Step step,
                                                                          int64_t work_item_count,
                                                                          int64_t first_block) {
  const int64_t work_item_index =
      (first_block + blockIdx.x) * tuning::work_items::kThreadsPerBlock + threadIdx.x;
  if (work_item_index < work_item_count) step(work_item_index);
}

struct RandpermStep : RandpermParams {
  __device__ void operator()(int64_t work_item_index) const {
    write_elements<tuning::work_items::kRandpermElementsPerThread>(work_item_index);
  }
};

template <class Step>
void launch_work_items(const Step& step, int64_t work_item_count, Stream stream) {
  for_each_grid(ceil_div(work_item_count, tuning::work_items::kThreadsPerBlock),
                tuning::work_items::kThreadsPerBlock, [&](int64_t first_block, unsigned grid_size) {
                  launch_kernel(for_each_work_item_kernel<Step>, grid_size,
                                {tuning::work_items::kThreadsPerBlock}, stream, step,
                                work_item_count, first_block);
                });
}

int compute_block_size(int64_t work_item_count, int max_threads) {
  return static_cast<int>(
      std::clamp<uint64_t>(std::bit_ceil<uint64_t>(work_item_count), kWarpSize, max_threads));
}

template <class Real>
void launch_categorical(const CategoricalParams& params, int split_count,
                        ScoredIndex* split_results, Stream stream) {
  const uint32_t row_count = params.rows.count;
  const int64_t token_group_count = ceil_div(params.rows.length, LogitRow<Real>::kGroupSize);
  if (token_group_count <= kMaxShortRowTokenGroups)
    return launch_kernel(categorical_short_rows_kernel<Real>,
                         ceil_div(row_count, kShortRowThreadsPerBlock), {kShortRowThreadsPerBlock},
                         stream, params);
  const int threads_per_block =
      compute_block_size(token_group_count, params.has_filters ? kFilteredThreadsPerBlock<Real>
                                                               : kSplitThreadsPerBlock);
  for_each_grid(int64_t{row_count} * split_count, threads_per_block,
                [&](uint32_t first_block, unsigned grid_size) {
                  params.has_filters
                      ? launch_kernel(categorical_filtered_kernel<Real>, grid_size,
                                      {threads_per_block}, stream, params, first_block)
                      : launch_kernel(categorical_split_rows_kernel<Real>, grid_size,
                                      {threads_per_block}, stream, params, split_count,
                                      split_results, first_block);
                });
  if (split_count > 1)
    launch_kernel(categorical_merge_splits_kernel, row_count,
                  {compute_block_size(split_count, kSplitThreadsPerBlock)}, stream, params,
                  split_count, split_results);
}

}  // namespace

void sample_categorical(const CategoricalParams& params, int split_count,
                        ScoredIndex* split_results, Stream stream) {
  params.format == Operand::kDouble
      ? launch_categorical<double>(params, split_count, split_results, stream)
      : launch_categorical<float>(params, split_count, split_results, stream);
}

void run_multinomial_step(const MultinomialStep& step, Stream stream) {
  std::visit(
      [&](const auto& typed_step) {
        launch_work_items(typed_step, typed_step.count_work_items(), stream);
      },
      step);
}

void fill_randperm(const RandpermParams& params, Stream stream) {
  launch_work_items(RandpermStep{params},
                    params.rows.count * ceil_div(params.rows.length,
                                                 tuning::work_items::kRandpermElementsPerThread),
                    stream);
}

}  // namespace gpurand::gpu
