// The normal distribution, with density exp(-z^2 / 2) / sqrt(2 pi), sampled by inverse CDF. The
// float64 quantile follows Giles ("Approximating the erfinv function", 2011).
#pragma once

#include <cmath>

#include "gpurand/detail/math/log.h"
#include "gpurand/detail/tables/normal.h"

namespace gpurand {

struct StandardNormal {
  static constexpr bool kSymmetric = true;

  GPURAND_FN static const Cubic* get_table() { return get_normal_table(); }

  GPURAND_FN static double compute_exact_quantile(uint64_t raw_bits) {
    return compute_quantile<false>(compute_tail_probability(raw_bits));
  }

  // Returns whether the tail probability is at least 2^-11, which implies w < 6.25.
  GPURAND_FN static bool is_central(uint64_t raw_bits) {
    return static_cast<uint32_t>(raw_bits >> 32) + (1 << 21) >= 1 << 22;
  }
  GPURAND_FN static double compute_central_quantile(uint64_t raw_bits) {
    return compute_quantile<true>(compute_tail_probability(raw_bits));
  }

  // Returns the lower-tail quantile, using Giles's form of the inverse error function, which is
  // nearly linear in w. kCentral omits the branch for w >= 6.25.
  template <bool kCentral>
  GPURAND_FN static double compute_quantile(double tail_probability) {
    const double w = -portable_log(4 * tail_probability * (1 - tail_probability));
    double slope = evaluate_normal_central_polynomial(w - 3.125);
    if (!kCentral && w >= 6.25) slope = evaluate_normal_tail_polynomial(std::sqrt(w) - 4.5625);
    return std::fma(tail_probability, 2.0, -1.0) * slope;
  }
};

}  // namespace gpurand
