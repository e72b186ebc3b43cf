// The Cauchy distribution, with density 1 / (pi (1 + z^2)) and inverse CDF -cot(pi u).
#pragma once

#include "gpurand/detail/math/sine.h"
#include "gpurand/detail/tables/cauchy.h"

namespace gpurand {

struct StandardCauchy {
  static constexpr bool kSymmetric = true;

  GPURAND_FN static const Cubic* get_table() { return get_cauchy_table(); }

  GPURAND_FN static double compute_exact_quantile(uint64_t raw_bits) {
    const double tail_probability = compute_tail_probability(raw_bits);
    return divide_rounded(sin_pi(tail_probability - 0.5), sin_pi(tail_probability));
  }
};

// Clamps to the finite range of T. At any scale, a few Cauchy values would overflow a
// reduced-precision type.
template <class T>
struct ClampToFinite {
  Real<T> max_finite = static_cast<Real<T>>(get_max_finite<T>());

  GPURAND_FN T operator()(Real<T> x) const {
    return round_to<T>(min(max(x, -max_finite), max_finite));
  }
};

}  // namespace gpurand
