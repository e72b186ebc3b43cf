// PCG32 (O'Neill, 2014), with stream 1 as in tiny-cuda-nn.
#pragma once

#include "gpurand/config.h"

namespace gpurand {

struct Pcg32 {
  struct Jump {
    uint64_t multiplier = 1, increment = 0;

    GPURAND_FN Jump operator*(const Jump& other) const {
      return {multiplier * other.multiplier, increment * other.multiplier + other.increment};
    }
  };

  uint64_t state;

  GPURAND_FN static Jump get_unit_jump() { return {6364136223846793005, 3}; }

  static Pcg32 from_seed(uint64_t seed) {
    return Pcg32{seed + get_unit_jump().increment}.skip_ahead(get_unit_jump());
  }

  GPURAND_FN Pcg32 skip_ahead(const Jump& jump) const {
    return {state * jump.multiplier + jump.increment};
  }

  GPURAND_FN uint32_t next() {
    const auto xorshifted = static_cast<uint32_t>((state >> 18 ^ state) >> 27);
    const auto rotation = static_cast<uint32_t>(state >> 59);
    *this = skip_ahead(get_unit_jump());
    return xorshifted >> rotation | xorshifted << (-rotation & 31);
  }
};

}  // namespace gpurand
