// The natural logarithm, with bitwise identical results on every device. Math libraries differ in
// the last bit.
#pragma once

#include <numbers>

#include "gpurand/detail/math/arithmetic.h"

namespace gpurand {

// The natural logarithm of x = (1 + f) * 2^e is e ln 2 + 2 atanh(s), with s = f / (2 + f).
template <class R>
class Logarithm {
 public:
  // `x` must be positive and normal.
  GPURAND_FN explicit Logarithm(R x) {
    constexpr int kExponentShift = kFractionBits<R>;
    constexpr Bits<R> kBias = kExponentBias<R>, kOne = Bits<R>{1} << kExponentShift;
    // Selects e such that 1 + f is in [181/256, 181/128).
    const Bits<R> biased_exponent =
        (bit_cast<Bits<R>>(x) + kOne / 128 * (256 - 181)) >> kExponentShift;
#ifdef GPURAND_PTX
    exponent_ = static_cast<R>(static_cast<int32_t>(biased_exponent - kBias));
#else
    exponent_ =
        bit_cast<R>(biased_exponent | (kBias + kExponentShift) << kExponentShift) - R(kOne + kBias);
#endif
    const auto significand =
        bit_cast<R>(bit_cast<Bits<R>>(x) - ((biased_exponent - kBias) << kExponentShift));
    f_ = significand - 1;
    s_ = divide_rounded(f_, significand + 1);
  }

  // Requires x = 1 + t. `t` supplies the precision that `x` loses near 1.
  GPURAND_FN Logarithm(R x, R t) : Logarithm(x) {
    f_ = exponent_ == 0 ? t : f_;
    s_ = divide_rounded(f_, f_ + 2);
  }

  GPURAND_FN R value() const {
    return std::fma(exponent_, kLn2, s_ * std::fma(compute_series_tail(), s_ * s_, R{2}));
  }

  // Returns t - log(1 + t), without cancellation for `t` near 0.
  GPURAND_FN R subtract_from(R t) const {
    return std::fma(s_, std::fma(-compute_series_tail(), s_ * s_, f_),
                    std::fma(-exponent_, kLn2, t - f_));
  }

 private:
  static constexpr R kLn2 = std::numbers::ln2_v<R>;

  struct AtanhSeries {
    GPURAND_FN static constexpr double compute_coefficient(int k) { return 2. / (2 * k + 3); }
  };

  // Returns (2 atanh(s) - 2 s) / s^3.
  GPURAND_FN R compute_series_tail() const {
    return evaluate_series<sizeof(R) == 8 ? 9 : 4, AtanhSeries>(s_ * s_);
  }

  R exponent_, f_, s_;
};

template <class R>
GPURAND_FN R portable_log(R x) {
  return Logarithm<R>(x).value();
}

// Returns t - log(1 + t), for t > -1.
template <class R>
GPURAND_FN R compute_x_minus_log1p(R t) {
  return Logarithm<R>(1 + t, t).subtract_from(t);
}

}  // namespace gpurand
