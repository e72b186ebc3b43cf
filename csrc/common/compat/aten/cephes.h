// The float32 logarithm, sine and cosine of Moshier's Cephes library, with the same fused
// multiply-adds as ATen's AVX2 kernels. They are used only to reproduce ATen's results bit for bit.
#pragma once

#include <cmath>

#include "gpurand/detail/math/arithmetic.h"

namespace gpurand::cephes {

// The natural logarithm. `x` must be positive and normal.
GPURAND_FN float log(float x) {
  const auto bits = bit_cast<int32_t>(x);
  const auto mantissa = bit_cast<float>((bits & 0x7fffff) | 0x3f000000);
  const bool is_doubled = mantissa < 0.70710678f;
  const auto e = static_cast<float>((bits >> 23) - (is_doubled ? 127 : 126));
  const float f = mantissa - 1 + (is_doubled ? mantissa : 0), square = f * f;
  const float cubic_coefficient = evaluate_polynomial(
      {7.0376836292e-2f, -1.1514610310e-1f, 1.1676998740e-1f, -1.2420140846e-1f, 1.4249322787e-1f,
       -1.6668057665e-1f, 2.0000714765e-1f, -2.4999993993e-1f, 3.3333331174e-1f},
      f);
  const float correction =
      std::fma(square, -0.5f, std::fma(cubic_coefficient * f, square, e * -2.12194440e-4f));
  return std::fma(e, 0.693359375f, f + correction);
}

// Returns {cos(angle), sin(angle)} for `angle` in [0, 2 pi].
GPURAND_FN Array<float, 2> cos_sin(float angle) {
  const int32_t octant = (static_cast<int32_t>(angle * 1.27323954473516f) + 1) & ~1;
  const auto n = static_cast<float>(octant);
  const float x =
      std::fma(n, -3.77489497744594108e-8f,
               std::fma(n, -2.4187564849853515625e-4f, std::fma(n, -0.78515625f, angle)));
  const float z = x * x;
  const float cosine_polynomial = evaluate_polynomial(
      {2.443315711809948e-5f, -1.388731625493765e-3f, 4.166664568298827e-2f}, z);
  const float sine_polynomial =
      evaluate_polynomial({-1.9515295891e-4f, 8.3321608736e-3f, -1.6666654611e-1f}, z);
  const float cosine = std::fma(cosine_polynomial * z, z, z * -0.5f) + 1,
              sine = std::fma(sine_polynomial * z, x, x);
  const auto negate_if = [](float value, int32_t bit) {
    return bit_cast<float>(bit_cast<uint32_t>(value) ^ static_cast<uint32_t>(bit) << 29);
  };
  const bool is_swapped = (octant & 2) != 0;
  return {negate_if(is_swapped ? sine : cosine, (octant + 2) & 4),
          negate_if(is_swapped ? cosine : sine, octant & 4)};
}

}  // namespace gpurand::cephes
