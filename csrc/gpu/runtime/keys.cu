#include "gpu/runtime/keys.h"
#include "gpu/runtime/launch.cuh"
#include "gpu/tuning.h"
#include "gpurand/stream.h"

namespace gpurand::gpu {
namespace {

using tuning::keys::kThreadsPerBlock;

// Runs on one thread. A kernel can read a key in device memory without synchronizing the host.
__global__ void store_key_kernel(KeySource source, Key* out) { *out = source.load(); }

// One thread per key, for keys in device memory.
__global__ void fold_in_kernel(const Key* keys, const uint64_t* data, Key* out, int64_t count) {
  const int64_t i = int64_t{blockIdx.x} * kThreadsPerBlock + threadIdx.x;
  if (i < count) out[i] = gpurand::fold_in(keys[i], data[i]);
}

}  // namespace

void store_key_source(const KeySource& source, Key* out, Stream stream) {
  launch_kernel(store_key_kernel, 1, {1}, stream, source, out);
}

void fold_in(const Key* keys, const uint64_t* data, Key* out, int64_t count, Stream stream) {
  for_each_grid(ceil_div(count, kThreadsPerBlock), kThreadsPerBlock,
                [&](int64_t first_block, unsigned grid_size) {
                  const int64_t first = first_block * kThreadsPerBlock;
                  launch_kernel(fold_in_kernel, grid_size, {kThreadsPerBlock}, stream, keys + first,
                                data + first, out + first, count - first);
                });
}

}  // namespace gpurand::gpu
