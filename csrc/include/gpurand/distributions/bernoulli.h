// The Bernoulli distribution: 1 if a uniform fraction is below p, and otherwise 0.
#pragma once

#include "gpurand/sample.h"

namespace gpurand {

// Compares the fraction with `p` one 15-bit digit at a time. Only a tie needs the next digit.
template <class T>
struct PortableBernoulli {
  using RawBits = uint16_t;
  using Value = T;
  static constexpr uint32_t kBase = 1 << 15;

  double p;
  uint32_t first_digit;  // of p in base kBase; kBase - 1 if p is 1
  T one;

  template <class R>
  GPURAND_FN PortableBernoulli(R p, T one)
      : p(p), first_digit(static_cast<int32_t>(min(p * kBase, R(kBase - 1)))), one(one) {}

  GPURAND_FN T operator()(RawBits raw_bits) const {
    return extract_digit(raw_bits) < static_cast<RawBits>(first_digit) ? one : 0;
  }

  GPURAND_FN bool needs_slow_path(RawBits raw_bits) const {
    return extract_digit(raw_bits) == static_cast<RawBits>(first_digit);
  }

  template <class BitSource>
  GPURAND_FN T sample_slow_path(BitSource next_raw_bits) const {
    for (double remainder = p; remainder > 0;) {
      remainder = remainder * kBase - extract_digit(next_raw_bits());
      if (remainder >= 1) return one;
    }
    return 0;
  }

#ifdef GPURAND_PTX
  // Compares two digits per word. As an int16, digit + bias is 0x7fff for a tie with first_digit,
  // and negative for a larger digit. Returns whether there is any tie.
  template <int N, class Words>
  __device__ bool sample_packed(const Array<RawBits, N>& raw_bits, Words& words) const
    requires(N * sizeof(T) == 16)
  {
    auto pairs = bit_cast<Array<uint32_t, N / 2>>(raw_bits);
    const uint32_t bias = (kBase - 1 - first_digit) * 0x10001;
    uint32_t max_sums = 0;
    GPURAND_UNROLL
    for (uint32_t& pair : pairs.elements) {
      pair = (pair & 0x7fff7fff) + bias;
      max_sums = __vmaxs2(max_sums, pair);
    }
    Array<T, N> ones;
    GPURAND_UNROLL
    for (T& element : ones.elements) element = one;
    auto values = bit_cast<Array<uint32_t, 4>>(ones);
    GPURAND_UNROLL
    for (int i = 0; i < 4; ++i) {
      // Fills each byte of a value with the sign bit of that value's 16-bit sum.
      const int first_index = i * N / 4;
      const uint32_t byte_selector = N == 16                ? 0xFDB9
                                     : N == 8               ? 0xBB99
                                     : first_index % 2 == 0 ? 0x9999
                                                            : 0xBBBB;
      uint32_t signs;
      asm("prmt.b32 %0, %1, %2, %3;"
          : "=r"(signs)
          : "r"(pairs[first_index / 2]), "r"(pairs[first_index / 2 + N / 16]), "r"(byte_selector));
      // 1-byte values use the multiplier, which is less heavily loaded than the integer unit.
      values[i] = N == 16 ? signs * 0x01010101 + 0x01010101 : values[i] & ~signs;
    }
    words = bit_cast<Words>(values);
    return ((max_sums + 0x10001) & 0x80008000) != 0;
  }
#endif

 private:
  GPURAND_FN static RawBits extract_digit(RawBits raw_bits) { return raw_bits & (kBase - 1); }
};

}  // namespace gpurand
