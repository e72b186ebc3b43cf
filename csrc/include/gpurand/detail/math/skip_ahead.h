// Skip-ahead in logarithmic time, for engines with a linear state transition.
#pragma once

#include "gpurand/config.h"

namespace gpurand {

// Returns the jump that applies `base` `exponent` times. The product of two jumps must be their
// composition, and Jump{} the identity.
template <class Jump>
GPURAND_FN Jump compute_jump_power(Jump base, uint64_t exponent) {
  Jump result;
  GPURAND_NO_UNROLL
  for (; exponent != 0; exponent >>= 1, base = base * base) {
    if (exponent & 1) result = result * base;
  }
  return result;
}

}  // namespace gpurand
