// Row normalization for the Dirichlet distribution.
#include <bit>

#include "gpu/backend.h"
#include "gpu/primitives/group_reduce.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/tuning.h"

namespace gpurand::gpu {
namespace {

using tuning::normalization::kMaxThreadsPerBlock;

// A group of 2^log2_size adjacent threads.
struct ThreadGroup {
  int log2_size;

  __device__ int get_thread_rank() const { return static_cast<int>(threadIdx.x) & (size() - 1); }
  __device__ int size() const { return 1 << log2_size; }

  // Every thread of the block must call this, and every thread gets the result of its group.
  template <class T, class Combine>
  __device__ __forceinline__ T reduce(T value, const Combine& combine) const {
    if (log2_size == 0) return value;
    __shared__ T temp_storage[kMaxThreadsPerBlock];
    return reduce_thread_group(value, combine, get_thread_rank(), size(),
                               temp_storage + (threadIdx.x - get_thread_rank()));
  }
};

// Normalizes one row per thread group, for every row length. A group reads its row three times, for
// the maximum, the sum and the division; the last two passes mostly hit the cache.
template <class Real>
__global__ __launch_bounds__(
    kMaxThreadsPerBlock,
    get_min_blocks_per_sm(
        tuning::normalization::kBlocksPerSm)) void normalize_rows_kernel(const NormalizeRowsParams
                                                                             params,
                                                                         ThreadGroup thread_group) {
  params.normalize_row<Real>(
      blockIdx.x * (blockDim.x >> thread_group.log2_size) + (threadIdx.x >> thread_group.log2_size),
      thread_group);
}

}  // namespace

void normalize_rows(const NormalizeRowsParams& params, Stream stream) {
  using namespace tuning::normalization;
  const int log2_row_length = static_cast<int>(std::bit_width<uint64_t>(params.length - 1));
  const int log2_group_size = std::clamp(
      log2_row_length - get_log2_elements_per_thread(log2_row_length), 0, kLog2MaxGroupSize);
  const int threads_per_block = max(1 << log2_group_size, kMinThreadsPerBlock);
  launch_kernel(
      params.out.bytes == 8 ? normalize_rows_kernel<double> : normalize_rows_kernel<float>,
      static_cast<unsigned>(ceil_div(params.count, threads_per_block >> log2_group_size)),
      {threads_per_block}, stream, params, ThreadGroup{log2_group_size});
}

}  // namespace gpurand::gpu
