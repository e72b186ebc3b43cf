// Kernel launches and error checks.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>
#include <stdexcept>
#include <string>

#include "gpu/runtime/stream.h"
#include "gpurand/detail/utility.h"

namespace gpurand::gpu {

inline void check_status(cudaError_t status) {
  if (status != cudaSuccess) {
    throw std::runtime_error(std::string("gpurand: ") + cudaGetErrorString(status));
  }
}

struct BlockConfig {
  int thread_count;
  int dynamic_shared_bytes = 0;
};

// HIP's limit on gridDim.x * blockDim.x. It is enforced on CUDA too, so that tests there cover it.
inline constexpr int64_t kMaxThreadsPerLaunch = UINT32_MAX;

// Splits `block_count` thread blocks into grids within that limit, and calls
// launch_grid(first_block, grid_size) for each.
void for_each_grid(int64_t block_count, int threads_per_block, const auto& launch_grid) {
  const int64_t max_grid_size = kMaxThreadsPerLaunch / 4 / threads_per_block;
  for (int64_t first_block = 0; first_block < block_count; first_block += max_grid_size)
    launch_grid(first_block, static_cast<unsigned>(min(block_count - first_block, max_grid_size)));
}

template <class... Parameters, class... Arguments>
void launch_kernel(void (*kernel)(Parameters...), dim3 grid, BlockConfig block, Stream stream,
                   const Arguments&... arguments) {
  if (int64_t{grid.x} * block.thread_count > kMaxThreadsPerLaunch)
    check_status(cudaErrorInvalidConfiguration);
  kernel<<<grid, block.thread_count, block.dynamic_shared_bytes,
           static_cast<cudaStream_t>(stream)>>>(arguments...);
  check_status(cudaGetLastError());
}

}  // namespace gpurand::gpu
