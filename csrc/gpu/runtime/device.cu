#include <map>
#include <mutex>

#include "gpu/runtime/device.h"
#include "gpu/runtime/launch.cuh"

namespace gpurand::gpu {

GpuConfig query_gpu_config(int device) {
  int sm_count = 0, threads_per_sm = 0;
  check_status(cudaDeviceGetAttribute(&sm_count, cudaDevAttrMultiProcessorCount, device));
  check_status(
      cudaDeviceGetAttribute(&threads_per_sm, cudaDevAttrMaxThreadsPerMultiProcessor, device));
  return {sm_count, static_cast<int16_t>(threads_per_sm), kVendor};
}

// Bypasses torch's allocator, whose memory may belong to a CUDA graph's pool.
const void* get_device_table(const void* table, size_t bytes, int device) {
  static std::mutex mutex;
  static std::map<std::pair<const void*, int>, const void*> copies;
  const std::scoped_lock lock(mutex);
  const void*& cached_copy = copies[{table, device}];
  if (cached_copy != nullptr) return cached_copy;

  void* copy = nullptr;
  cudaStream_t copy_stream = nullptr;
  check_status(cudaMalloc(&copy, bytes));
  check_status(cudaStreamCreateWithFlags(&copy_stream, cudaStreamNonBlocking));
  check_status(cudaMemcpyAsync(copy, table, bytes, cudaMemcpyHostToDevice, copy_stream));
  check_status(cudaStreamSynchronize(copy_stream));
  check_status(cudaStreamDestroy(copy_stream));
  return cached_copy = copy;
}

}  // namespace gpurand::gpu
