// Copies a sampler's table to shared memory, where a warp's scattered reads are faster than in the
// cache.
#pragma once

#include "gpurand/detail/math/inverse_cdf.h"
#include "gpurand/distributions/concepts.h"

namespace gpurand::gpu {

// A sampler that reads its coefficients from `shared_table`.
template <class Sampler>
struct SharedTableSampler : Sampler {
  const Cubic* shared_table;

  __device__ auto operator()(typename Sampler::RawBits raw_bits) const {
    return Sampler::operator()(raw_bits, shared_table[Sampler::get_table_index(raw_bits)]);
  }

  __device__ bool needs_slow_path(typename Sampler::RawBits raw_bits) const
    requires HasSlowPath<Sampler>
  {
    return Sampler::needs_slow_path(raw_bits, shared_table[Sampler::get_table_index(raw_bits)]);
  }
};

// Every thread of the block must call this, with the block's size, and every thread gets the
// address of the copy. For a sampler without a table, returns null and executes no barrier.
template <class Sampler>
__device__ __forceinline__ const Cubic* copy_table_to_shared(int threads_per_block) {
  if constexpr (HasTable<Sampler>) {
    __shared__ Cubic shared_table[Sampler::kTableSize];
#pragma unroll 3
    for (int start = 0; start < Sampler::kTableSize; start += threads_per_block) {
      const int i = start + threadIdx.x;
      if (i < Sampler::kTableSize) shared_table[i] = Sampler::get_table()[i];
    }
    __syncthreads();
    return shared_table;
  } else {
    return nullptr;
  }
}

template <class Sampler>
__device__ __forceinline__ auto bind_shared_table(const Sampler& sampler,
                                                  const Cubic* shared_table) {
  if constexpr (HasTable<Sampler>) {
    return SharedTableSampler<Sampler>{sampler, shared_table};
  } else {
    return sampler;
  }
}

}  // namespace gpurand::gpu
