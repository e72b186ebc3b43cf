// Reduction over a group of adjacent threads, through shared memory.
#pragma once

#include "gpurand/config.h"

namespace gpurand::gpu {

// Reduces `value` with `combine` over a group of `group_size` threads, at least 2, in which the
// caller has index `thread_rank`. Every thread of the block must call this with the same
// `group_size`, and every thread gets the result of its group. `temp_storage` is the group's shared
// memory for `group_size` values; it can be reused on return.
template <class T, class Combine>
__device__ __forceinline__ T reduce_thread_group(T value, const Combine& combine, int thread_rank,
                                                 int group_size, T* temp_storage) {
  GPURAND_NO_UNROLL
  for (int half = 1 << (31 - __clz(group_size - 1)); half > 0; half /= 2) {
    if (half <= thread_rank && thread_rank < 2 * half) temp_storage[thread_rank] = value;
    __syncthreads();
    if (thread_rank < half && thread_rank + half < group_size)
      value = combine(value, temp_storage[thread_rank + half]);
  }
  if (thread_rank == 0) temp_storage[0] = value;
  __syncthreads();
  value = temp_storage[0];
  __syncthreads();
  return value;
}

}  // namespace gpurand::gpu
