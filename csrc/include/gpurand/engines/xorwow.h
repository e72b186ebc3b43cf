// XORWOW (Marsaglia, 2003).
#pragma once

#include "gpurand/detail/math/arithmetic.h"

namespace gpurand {

struct Xorwow {
  using Bits160 = Array<uint32_t, 5>;
  static constexpr int kStateLength = 5;
  static constexpr int kSubsequenceLog2 = 67;
  static constexpr int kStepsPerJump = 1024;

  // X^step_count modulo the characteristic polynomial of the state transition. It occupies 20
  // bytes, where a transition matrix would occupy 3200.
  struct Jump {
    Bits160 polynomial{{1}};
    uint32_t step_count = 0;

    GPURAND_FN Jump operator*(const Jump& other) const {
      const auto multiply_by_x = [](Bits160& p) {
        // The leading term X^160 is omitted. Berlekamp-Massey recovers the rest from 320 outputs.
        const Bits160 characteristic{{0x60001, 0x8610030, 0x62121, 0xf3c0035, 0xf0e}};
        const uint32_t overflow_mask = -(p[4] >> 31);
        for (int i = 4; i >= 0; --i)
          p[i] = (p[i] << 1 | (i > 0 ? p[i - 1] >> 31 : 0)) ^ (characteristic[i] & overflow_mask);
      };
      return {apply_polynomial(polynomial, other.polynomial, multiply_by_x),
              step_count + other.step_count};
    }
  };

  Bits160 v;
  uint32_t d;

  static Jump get_unit_jump() { return {{{2}}, 1}; }

  // Each vendor library has different seeding `constants`.
  static Xorwow from_seed(uint64_t seed, const Array<uint32_t, 4>& constants) {
    const uint32_t p = constants[0] * (static_cast<uint32_t>(seed) ^ constants[1]);
    const uint32_t q = constants[2] * (static_cast<uint32_t>(seed >> 32) ^ constants[3]);
    return {{{123456789 + p, 362436069 ^ p, 521288629 + q, 88675123 ^ q, 5783321 + p}},
            6615241 + p + q};
  }

  GPURAND_FN Xorwow skip_ahead(const Jump& jump) const {
    return {apply_polynomial(v, jump.polynomial, [](Bits160& x) { advance_xorshift(x); }),
            d + 362437 * jump.step_count};
  }

  GPURAND_FN uint32_t next() {
    advance_xorshift(v);
    d += 362437;
    return v[4] + d;
  }

 private:
  GPURAND_FN static void advance_xorshift(Bits160& x) {
    const uint32_t t = x[0] ^ x[0] >> 2;
    x = {{x[1], x[2], x[3], x[4], x[4] ^ x[4] << 4 ^ t ^ t << 1}};
  }

  // Returns the xor, over the terms X^i of `polynomial`, of `x` after i calls of `advance`.
  template <class Advance>
  GPURAND_FN static Bits160 apply_polynomial(Bits160 x, const Bits160& polynomial,
                                             const Advance& advance) {
    Bits160 sum{};
    GPURAND_NO_UNROLL
    for (const uint32_t terms : polynomial.elements) {
      GPURAND_UNROLL
      for (int i = 0; i < 32; ++i) {
        const uint32_t term_mask = -(terms >> i & 1);
        for (int word_index = 0; word_index < 5; ++word_index)
          sum[word_index] ^= x[word_index] & term_mask;
        advance(x);
      }
    }
    return sum;
  }
};

}  // namespace gpurand
