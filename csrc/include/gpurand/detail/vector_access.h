// Vectorized and masked loads and stores of one thread's values.
#pragma once

#include "gpurand/detail/utility.h"

namespace gpurand {

// Returns the offset of `address`, in elements, from the previous N-element boundary.
template <int N, class T>
GPURAND_FN int get_misalignment(const T* address) {
  return static_cast<int>(reinterpret_cast<uintptr_t>(address) / sizeof(T) % N);
}

// Prefetches `address` into the L2 cache of an NVIDIA GPU. Does nothing on other devices.
GPURAND_FN void prefetch([[maybe_unused]] const void* address) {
#ifdef GPURAND_PTX
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
#endif
}

// Loads N elements as 32-bit words, with the widest loads available. `source` must be aligned to
// their total size or to 16 bytes, whichever is smaller.
template <int N, class T>
GPURAND_FN auto load_vectorized(const T* source) {
#if defined(GPURAND_PTX) || defined(__HIP_DEVICE_COMPILE__)
  struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vector {
    Array<uint32_t, N * sizeof(T) / 4> words;
  };
  const Vector vector = *reinterpret_cast<const Vector*>(source);
  return vector.words;
#else
  // Reading T through a struct of words would violate strict aliasing.
  Array<uint32_t, N * sizeof(T) / 4> words;
  __builtin_memcpy(&words, source, sizeof words);
  return words;
#endif
}

// Stores `values`, of 4 to 32 bytes, with the widest stores available. `destination` must be
// aligned for them. It uses built-in vector types, because both GPU compilers split the store of a
// plain struct if there are narrower stores nearby.
template <class T, class Values>
GPURAND_FN void store_vectorized(T* destination, const Values& values) {
  constexpr int kWordCount = sizeof(Values) / 4;
  if constexpr (kWordCount > 4) {
    const auto halves = bit_cast<Array<Array<uint32_t, kWordCount / 2>, 2>>(values);
    store_vectorized(destination, halves[0]);
    store_vectorized(destination + sizeof halves[0] / sizeof(T), halves[1]);
  } else {
#ifdef GPURAND_PTX
    using Vector = std::conditional_t<kWordCount == 4, uint4,
                                      std::conditional_t<kWordCount == 2, uint2, uint32_t>>;
    if (!__isShared(destination))
      return __stwb(reinterpret_cast<Vector*>(destination), bit_cast<Vector>(values));
    *reinterpret_cast<Vector*>(destination) = bit_cast<Vector>(values);
#elif defined(__HIP__)
    using Vector = uint32_t __attribute__((ext_vector_type(kWordCount)));
    *reinterpret_cast<Vector*>(destination) = bit_cast<Vector>(values);
#else
    __builtin_memcpy(destination, &values, sizeof values);
#endif
  }
}

// Prevents the compiler from moving the computation of each word into the branch that stores it.
template <int N>
GPURAND_FN void force_into_registers(Array<uint32_t, N>& words) {
  GPURAND_UNROLL
  for (uint32_t& word : words.elements) GPURAND_FORCE_INTO_REGISTER(word);
}

// Returns an N-bit mask with the bits in [begin, end) set. A GPU converts it to predicates in one
// instruction.
template <int N>
GPURAND_FN uint32_t make_range_mask(int begin, int end) {
  return ~(~0u << max(min(end, N), 0)) & ~0u << max(min(begin, N), 0);
}

// Stores element i of `values` to destination[i * stride] if bit i of `store_mask` is set.
template <class T, class Values, class Stride = int>
GPURAND_FN void store_masked(T* destination, const Values& values, uint32_t store_mask,
                             Stride stride = 1) {
  constexpr int N = sizeof(Values) / sizeof(T);
  auto words = bit_cast<Array<uint32_t, sizeof(Values) / 4>>(values);
  force_into_registers(words);
  const auto elements = bit_cast<Array<T, N>>(words);
  GPURAND_UNROLL
  for (int i = 0; i < N; ++i, destination += stride) {
    if (store_mask >> i & 1) *destination = elements[i];
  }
}

// Stores the elements of `values` with an index in [begin, end). The bounds may be out of range.
template <class T, class Values, class Stride = int>
GPURAND_FN void store_range(T* destination, const Values& values, int begin, int end,
                            Stride stride = 1) {
  store_masked(destination, values, make_range_mask<sizeof(Values) / sizeof(T)>(begin, end),
               stride);
}

// Like store_range, but uses store_vectorized if [begin, end) covers all of `values`.
template <class T, class Values>
GPURAND_FN void store_range_aligned(T* destination, const Values& values, int begin, int end) {
  constexpr int N = sizeof(Values) / sizeof(T);
  if (begin <= 0 && end >= N) {
    store_vectorized(destination, values);
  } else {
    store_range(destination, values, begin, end);
  }
}

}  // namespace gpurand
