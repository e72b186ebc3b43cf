// Correctly rounded arithmetic, without the branches that GPU compilers emit for extreme operands.
#pragma once

#include <limits>

#include "gpurand/detail/math/float_conversion.h"

namespace gpurand {

template <class R>
constexpr int kFractionBits = std::numeric_limits<R>::digits - 1;
template <class R>
constexpr Bits<R> kExponentBias = std::numeric_limits<R>::max_exponent - 1;

// Adding this constant to a value of much smaller magnitude rounds that value to an integer, which
// the low bits of the sum then hold.
template <class R>
constexpr R kRoundingConstant = Bits<R>{3} << (kFractionBits<R> - 1);

GPURAND_FN double compute_sqrt(double x) { return std::sqrt(x); }

// Requires `x` to be 0 or far from underflow.
GPURAND_FN float compute_sqrt(float x) {
#ifdef GPURAND_PTX
  float reciprocal;
  asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x + 0x1p-100f));
  const float estimate = x * reciprocal;
  return std::fma(std::fma(-estimate, estimate, x), reciprocal / 2, estimate);
#else
  return std::sqrt(x);
#endif
}

// Returns a / b. Requires operands and a result that are far from overflow and underflow.
template <class R>
GPURAND_FN R divide_rounded(R a, R b) {
#ifdef GPURAND_PTX
  // These Newton iterations round correctly. operator/ adds a branch for extreme operands, which
  // prevents instruction-level parallelism between a thread's values.
  R reciprocal;
  if constexpr (sizeof(R) == 8) {
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(reciprocal) : "d"(b));
    reciprocal = __hiloint2double(__double2hiint(reciprocal), 1);
    const R error = std::fma(-b, reciprocal, R{1});
    reciprocal = std::fma(reciprocal, std::fma(error, error, error), reciprocal);
  } else {
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(b));
  }
  reciprocal = std::fma(reciprocal, std::fma(-b, reciprocal, R{1}), reciprocal);
  const R estimate = a * reciprocal;
  return std::fma(reciprocal, std::fma(-b, estimate, a), estimate);
#else
  return a / b;
#endif
}

// Evaluates a polynomial at `x` by Horner's rule. `coefficients` starts with the highest power.
template <class R, int N>
GPURAND_FN R evaluate_polynomial(const R (&coefficients)[N], R x) {
  R sum = coefficients[0];
  GPURAND_UNROLL
  for (int i = 1; i < N; ++i) sum = std::fma(sum, x, coefficients[i]);
  return sum;
}

// Sums Series::compute_coefficient(k) * x^k for k in [0, N), by Horner's rule.
template <int N, class Series, class R>
GPURAND_FN R evaluate_series(R x) {
  R sum = 0;
  for_each_constant<N>([&](auto i) GPURAND_INLINE_LAMBDA {
    constexpr auto kCoefficient =
        static_cast<R>(Series::compute_coefficient(N - 1 - decltype(i)::value));
    sum = decltype(i)::value == 0 ? kCoefficient : std::fma(sum, x, kCoefficient);
  });
  return sum;
}

}  // namespace gpurand
