// The base-2 exponential, with bitwise identical results on every device.
#pragma once

#include <numbers>

#include "gpurand/detail/math/arithmetic.h"

namespace gpurand {

template <class R>
constexpr R kLog2E = std::numbers::log2e_v<R>;

// Represents 2^x as 2^n * 2^r, where n is the integer nearest to x and r is the remainder x - n.
template <class R>
class PowerOfTwo {
 public:
  GPURAND_FN explicit PowerOfTwo(R x) {
    constexpr R kMaxExponent = 2 * (kExponentBias<R> - 1);
    const R clamped = min(max(x, -kMaxExponent), kMaxExponent),
            shifted = clamped + kRoundingConstant<R>;
    double_biased_exponent_ = bit_cast<Bits<R>>(shifted) + 2 * kExponentBias<R>;
    remainder_ = clamped - (shifted - kRoundingConstant<R>);
  }

  // Returns y * 2^x. It applies 2^n as two factors, so only the result can underflow or overflow.
  GPURAND_FN R multiply_by(R y) const {
    const Bits<R> half_exponent = double_biased_exponent_ >> 1;
    return y * std::fma(compute_secant_slope(), remainder_, R{1}) *
           from_biased_exponent(half_exponent) *
           from_biased_exponent(double_biased_exponent_ - half_exponent);
  }

  // Returns 2^x, which must be a normal number.
  GPURAND_FN R value() const {
    return std::fma(compute_secant_slope(), remainder_, R{1}) * compute_integer_power();
  }

  // Returns 1 - 2^x, without cancellation for x near 0.
  GPURAND_FN R compute_complement() const {
    return std::fma(-compute_integer_power(), compute_secant_slope() * remainder_,
                    1 - compute_integer_power());
  }

 private:
  struct TaylorSeries {
    GPURAND_FN static constexpr double compute_coefficient(int k) {
      double term = 1;
      for (int i = 1; i <= k + 1; ++i) term *= std::numbers::ln2 / i;
      return term;
    }
  };

  GPURAND_FN static R from_biased_exponent(Bits<R> biased_exponent) {
    return bit_cast<R>(biased_exponent << kFractionBits<R>);
  }
  GPURAND_FN R compute_integer_power() const {
    return from_biased_exponent(double_biased_exponent_ - kExponentBias<R>);
  }

  // Returns (2^r - 1) / r.
  GPURAND_FN R compute_secant_slope() const {
    return evaluate_series<sizeof(R) == 8 ? 13 : 7, TaylorSeries>(remainder_);
  }

  Bits<R> double_biased_exponent_;  // n + 2 * kExponentBias, in the low bits
  R remainder_;
};

}  // namespace gpurand
