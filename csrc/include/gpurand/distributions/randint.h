// Integers that are exactly uniform on [low, high), by Lemire's method ("Fast random integer
// generation in an interval", 2019).
#pragma once

#include "gpurand/sample.h"

namespace gpurand {

// Scales the raw bits to the range, and rejects the few bit patterns that would cause bias.
template <class T, class Word>
struct PortableRandInt {
  using RawBits = Word;
  using Value = T;

  T low;
  RawBits range_minus_one;      // the range itself may not fit in RawBits
  RawBits rejection_threshold;  // 2^w mod range, for w raw bits

  GPURAND_FN T operator()(RawBits raw_bits) const {
    return low + static_cast<T>(multiply_by_range(raw_bits).high);
  }

  GPURAND_FN bool needs_slow_path(RawBits raw_bits) const {
    return multiply_by_range(raw_bits).low < rejection_threshold;
  }

  template <class BitSource>
  GPURAND_FN T sample_slow_path(BitSource next_raw_bits) const {
    for (;;) {
      if (const RawBits raw_bits = next_raw_bits(); !needs_slow_path(raw_bits))
        return (*this)(raw_bits);
    }
  }

 private:
  // Returns raw_bits * range, with as few 32-bit multiplications as the types allow.
  GPURAND_FN WideProduct<RawBits> multiply_by_range(RawBits raw_bits) const {
    if constexpr (sizeof(RawBits) == 4) {
      return split_words(uint64_t{raw_bits} * range_minus_one + raw_bits);
    } else if constexpr (sizeof(T) == 4) {
      const auto range =
          static_cast<uint32_t>(range_minus_one + 1);  // a range of 2^32 uses 32 raw bits
      const auto words = split_words(raw_bits);
      const auto lower = split_words(uint64_t{words.low} * range);
      const auto upper = split_words(uint64_t{words.high} * range + lower.high);
      return {uint64_t{upper.low} << 32 | lower.low, upper.high};
    } else {
      const RawBits low_word = raw_bits * range_minus_one + raw_bits;
      return {low_word, multiply_high(raw_bits, range_minus_one) + (low_word < raw_bits)};
    }
  }
};

}  // namespace gpurand
