// Stores for 16-byte vectors whose alignment in memory differs from their alignment in the stream.
#pragma once

#include "gpu/tuning.h"
#include "gpurand/detail/vector_access.h"
#include "gpurand/engines/philox.h"

namespace gpurand::gpu {

// Dynamic shared memory in which a thread block collects values for coalesced stores.
extern __shared__ uint4 staging_buffer[];

// Returns the vector that starts `word_shift` words plus `bit_shift` bits into the concatenation of
// `low` and `high`, two vectors of T. Uses selects, not branches, since shifts may differ by
// thread.
template <class T>
__device__ __forceinline__ PhiloxBlock<> extract_shifted_vector(const PhiloxBlock<>& low,
                                                                const PhiloxBlock<>& high,
                                                                int word_shift, int bit_shift) {
  auto concatenated = bit_cast<Array<uint32_t, 8>>(Array<PhiloxBlock<>, 2>{low, high});
  GPURAND_UNROLL
  for (int distance = 2; distance >= (sizeof(T) == 8 ? 2 : 1); --distance) {
    GPURAND_UNROLL
    for (int i = 0; i + distance < 8; ++i)
      concatenated[i] = word_shift & distance ? concatenated[i + distance] : concatenated[i];
  }
  PhiloxBlock<> vector;
  GPURAND_UNROLL
  for (int i = 0; i < 4; ++i)
    vector[i] = sizeof(T) < 4 ? __funnelshift_r(concatenated[i], concatenated[i + 1], bit_shift)
                              : concatenated[i];
  return vector;
}

// Whether a vector of staging_buffer is known to map to an aligned vector of the destination.
enum class StagingAlignment : uint8_t { kMatchesOutput, kArbitrary };

// Copies staging_buffer[i] to out[offset + i], as elements of T, for i in [begin, end), with
// aligned vector stores. `offset` may be negative. Every thread of a block of at least 32 threads
// must call this with the same arguments, after a barrier that follows the writes to
// staging_buffer.
template <StagingAlignment kAlignment, class T>
__device__ __forceinline__ void store_staging_buffer(T* out, int64_t offset, int begin, int end) {
  constexpr bool kAligned = kAlignment == StagingAlignment::kMatchesOutput;
  constexpr int N = kVectorBytes / sizeof(T);
  const int vectors_begin =
      min(begin + (-get_misalignment<N>(out + (offset + begin)) & (N - 1)), end);
  const int vector_count = (end - vectors_begin) / N;
  // Scalar stores for the elements before the first aligned vector and after the last.
  if (const int index = begin + threadIdx.x,
      scalar_index = index < vectors_begin ? index : index + vector_count * N;
      scalar_index < end)
    out[offset + scalar_index] = reinterpret_cast<const T*>(staging_buffer)[scalar_index];

  const int byte_shift = kAligned ? 0 : vectors_begin % N * sizeof(T);
  const uint4* const source_end = staging_buffer + vectors_begin / N + vector_count;
  for_each_constant<kAligned ? 1 : 4>([&](auto word_shift) {
    if (byte_shift / 4 != decltype(word_shift)::value) return;
    T* destination = out + (offset + vectors_begin) + threadIdx.x * N;
    GPURAND_NO_UNROLL
    for (const uint4* source = source_end - vector_count + threadIdx.x; source < source_end;
         source += blockDim.x, destination += blockDim.x * N) {
      const uint4 low = source[0], high = kAligned ? low : source[1];
      store_vectorized(destination, extract_shifted_vector<T>(
                                        bit_cast<PhiloxBlock<>>(low), bit_cast<PhiloxBlock<>>(high),
                                        decltype(word_shift)::value, byte_shift % 4 * 8));
    }
  });
}

}  // namespace gpurand::gpu
