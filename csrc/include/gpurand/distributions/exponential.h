// The exponential distribution, with density exp(-x) and inverse CDF -log(1 - u).
#pragma once

#include "gpurand/detail/math/log.h"
#include "gpurand/detail/tables/exponential.h"

namespace gpurand {

struct StandardExponential {
  static constexpr bool kSymmetric = false;
  static constexpr bool kPositive = true;

  GPURAND_FN static const Cubic* get_table() { return get_exponential_table(); }

  // The smallest values get extra precision, because they determine an argmin over many samples.
  GPURAND_FN static bool is_extreme_tail(uint32_t raw_bits) { return raw_bits < 1 << 12; }

  GPURAND_FN static double compute_exact_quantile(uint64_t raw_bits) {
    const double tail_probability = compute_tail_probability(raw_bits);
    const double survival = is_upper_tail(raw_bits) ? tail_probability : 1 - tail_probability;
    // Compensates for the rounding of 1 - tail_probability.
    const double rounding_error = is_upper_tail(raw_bits) ? 0 : tail_probability - (1 - survival);
    return rounding_error - portable_log(survival);
  }
};

}  // namespace gpurand
