// The sine, with bitwise identical results on every device.
#pragma once

#include <numbers>

#include "gpurand/detail/math/arithmetic.h"

namespace gpurand {

struct SinPiSeries {
  GPURAND_FN static constexpr double compute_coefficient(int k) {
    double term = std::numbers::pi;
    for (int i = 1; i <= k; ++i)
      term *= -std::numbers::pi * std::numbers::pi / (2 * i * (2 * i + 1));
    return term;
  }
};

// Returns sin(pi x), for `x` in [-1/2, 1/2].
template <class R>
GPURAND_FN R sin_pi(R x) {
  return x * evaluate_series<sizeof(R) == 8 ? 11 : 7, SinPiSeries>(x * x);
}

}  // namespace gpurand
