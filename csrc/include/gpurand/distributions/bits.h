// Bits that are each set with probability p, by comparing binary digits (Knuth and Yao, 1976).
#pragma once

#include <cmath>

#include "gpurand/config.h"

namespace gpurand {

// Each output bit compares its own random fraction with p. One random word supplies the next binary
// digit of 32 fractions, and resolves half of the unresolved comparisons on average.
template <class T>
class PortableBits {
 public:
  using RawBits = T;
  using Value = T;

  explicit PortableBits(double p) : initial_mask_(p == 1 ? ~0u : 0) {
    const double mantissa = std::frexp(p == 1 ? 0 : p, &leading_zero_count_);
    digits_ = static_cast<uint64_t>(std::ldexp(mantissa, 64));
    leading_zero_count_ = -leading_zero_count_;
  }

  // Writes `word_count` words to `result`. generate_words(retry_index) must return `word_count`
  // random words, and `unresolved_mask` is temporary storage of the same size.
  template <class WordGenerator>
  GPURAND_FN void sample_bitwise(const WordGenerator& generate_words, uint32_t* result,
                                 uint32_t* unresolved_mask, int word_count) const {
    for (int i = 0; i < word_count; ++i) {
      result[i] = initial_mask_;
      unresolved_mask[i] = ~0u;
    }
    uint32_t any_unresolved = 1;
    uint64_t remaining_digits = digits_;
    GPURAND_NO_UNROLL
    for (int retry_index = 0; remaining_digits != 0 && any_unresolved != 0; ++retry_index) {
      const uint32_t digit_mask =
          retry_index >= leading_zero_count_ && remaining_digits >> 63 ? ~0u : 0;
      if (retry_index >= leading_zero_count_) remaining_digits <<= 1;
      const auto& words = generate_words(retry_index);
      any_unresolved = 0;
      for (int i = 0; i < word_count; ++i) {
        // A set bit encodes the digit 0, so that p = 1/2 returns the random words unchanged.
        result[i] |= unresolved_mask[i] & words[i] & digit_mask;
        unresolved_mask[i] &= words[i] ^ digit_mask;
        any_unresolved |= unresolved_mask[i];
      }
    }
  }

 private:
  uint32_t initial_mask_;
  int leading_zero_count_ = 0;  // the number of zero digits after the binary point of p
  uint64_t digits_;             // the binary digits of p after those zeros
};

// Equivalent to PortableBits with p = 1/2.
template <class T>
struct UniformBits {
  using RawBits = T;
  using Value = T;

  GPURAND_FN T operator()(RawBits raw_bits) const { return raw_bits; }
};

}  // namespace gpurand
