// Integer multiplication and bit manipulation, with intrinsics on NVIDIA GPUs.
#pragma once

#include <atomic>
#include <bit>

#include "gpurand/detail/utility.h"

namespace gpurand {

template <class Word>
struct WideProduct {
  Word low, high;
};

GPURAND_FN WideProduct<uint32_t> split_words(uint64_t product) {
#ifdef GPURAND_PTX
  // With a shift, nvcc computes each half of the product in a separate instruction.
  const auto pair = bit_cast<double>(product);
  return {static_cast<uint32_t>(__double2loint(pair)), static_cast<uint32_t>(__double2hiint(pair))};
#else
  return {static_cast<uint32_t>(product), static_cast<uint32_t>(product >> 32)};
#endif
}

GPURAND_FN uint32_t multiply_high(uint32_t a, uint32_t b) {
#ifdef GPURAND_PTX
  return __umulhi(a, b);
#else
  return static_cast<uint32_t>(uint64_t{a} * b >> 32);
#endif
}

GPURAND_FN uint64_t multiply_high(uint64_t a, uint64_t b) {
#ifdef GPURAND_PTX
  return __umul64hi(a, b);
#else
  return static_cast<uint64_t>(static_cast<__uint128_t>(a) * b >> 64);
#endif
}

// Returns the index of the lowest set bit of `word`, which must not be 0.
GPURAND_FN int find_lowest_set_bit(uint32_t word) {
#ifdef GPURAND_PTX
  return __ffs(static_cast<int>(word)) - 1;
#elif defined(__HIP_DEVICE_COMPILE__)
  return __builtin_ctz(word);
#else
  return std::countr_zero(word);
#endif
}

// Calls visit(bit_index) for each set bit of `word`, in increasing order.
template <class Visitor>
GPURAND_FN void for_each_set_bit(uint32_t word, const Visitor& visit) {
  GPURAND_NO_UNROLL
  for (; word != 0; word &= word - 1) visit(find_lowest_set_bit(word));
}

GPURAND_FN uint32_t reverse_bits(uint32_t word) {
#ifdef GPURAND_PTX
  return __brev(word);
#else
  word = (word >> 1 & 0x55555555) | (word & 0x55555555) << 1;
  word = (word >> 2 & 0x33333333) | (word & 0x33333333) << 2;
  return __builtin_bswap32((word >> 4 & 0x0f0f0f0f) | (word & 0x0f0f0f0f) << 4);
#endif
}

// Sets the bits of `mask` in `*word` atomically, with relaxed memory order.
GPURAND_FN void atomic_or(uint32_t* word, uint32_t mask) {
#ifdef GPURAND_PTX
  atomicOr(word, mask);
#elif defined(__HIP_DEVICE_COMPILE__)
  __atomic_fetch_or(word, mask, __ATOMIC_RELAXED);
#else
  std::atomic_ref<uint32_t>(*word).fetch_or(mask, std::memory_order_relaxed);
#endif
}

// Binary search. Returns the smallest value in [0, 2^bit_count) for which the monotonic predicate
// `is_below` is false, or 2^bit_count - 1 if there is none.
template <class Word>
Word bisect(int bit_count, const auto& is_below) {
  Word first = 0;
  for (Word step = Word{1} << (bit_count - 1); step != 0; step >>= 1) {
    first += is_below(first + step - 1) ? step : 0;
  }
  return first;
}

}  // namespace gpurand
