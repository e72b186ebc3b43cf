// The geometric distribution: the number of trials up to and including the first success, P(k) = p
// (1 - p)^(k - 1). It is sampled as floor(E / -log(1 - p)) + 1 for an exponential variate E.
#pragma once

#include <cmath>

#include "gpurand/detail/value_range.h"
#include "gpurand/distributions/exponential.h"

namespace gpurand {

// The value is defined in float64 from 64 raw bits. The fast path gets the same value from the
// float32 table, unless the quotient is within the table's error of an integer.
template <class T>
class PortableGeometric {
 public:
  using RawBits = uint32_t;
  using Value = T;

  GPURAND_FN PortableGeometric(double p, double max_value)
      : p_(p),
        max_value_(max_value),
        scale_(divide_rounded(1.f, max(compute_rate<float>(), 0x1p-40f))) {}

  static constexpr int kTableSize = InverseCdf<StandardExponential, float>::kTableSize;
  GPURAND_FN static const Cubic* get_table() { return StandardExponential::get_table(); }
  GPURAND_FN static int get_table_index(RawBits raw_bits) {
    return InverseCdf<StandardExponential, float>::get_table_index(raw_bits);
  }

  GPURAND_FN T operator()(RawBits raw_bits) const {
    return (*this)(raw_bits, get_table()[get_table_index(raw_bits)]);
  }
  GPURAND_FN bool needs_slow_path(RawBits raw_bits) const {
    return needs_slow_path(raw_bits, get_table()[get_table_index(raw_bits)]);
  }

  GPURAND_FN T operator()(RawBits raw_bits, const Cubic& cubic) const {
    const float shifted = estimate_failure_count(raw_bits, cubic) + kRoundingConstant<float>;
    const float shifted_trial_count =
        estimate_failure_count(raw_bits, cubic) >= shifted - kRoundingConstant<float> ? shifted + 1
                                                                                      : shifted;
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(bit_cast<uint32_t>(shifted_trial_count) & 0xfffff);
    } else {
      return round_to<T>(shifted_trial_count - kRoundingConstant<float>);
    }
  }

  GPURAND_FN bool needs_slow_path(RawBits raw_bits, const Cubic& cubic) const {
    const float x = estimate_failure_count(raw_bits, cubic),
                distance_to_integer = x - (x + kRoundingConstant<float> - kRoundingConstant<float>);
    return (std::fabs(distance_to_integer) < std::fma(x, 0x1p-15f, scale_ * 0x1p-30f)) |
           (raw_bits >= 0xffffe000);
  }

  template <class BitSource>
  GPURAND_FN T sample_slow_path(BitSource next_raw_bits) const {
    const uint64_t initial_bits = next_raw_bits();
    const double trial_count = std::floor(StandardExponential::compute_exact_quantile(
                                              initial_bits << 32 | next_raw_bits()) /
                                          compute_rate<double>()) +
                               1;
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(static_cast<int64_t>(min(trial_count, max_value_)));
    } else {
      return round_to<T>(static_cast<Real<T>>(trial_count));
    }
  }

 private:
  // Returns -log(1 - p). For p = 1 it is finite, but larger than every exponential variate.
  template <class R>
  GPURAND_FN R compute_rate() const {
    return -Logarithm<R>(max(static_cast<R>(1 - p_), R{0x1p-100}), static_cast<R>(-p_)).value();
  }

  GPURAND_FN float estimate_failure_count(RawBits raw_bits, const Cubic& cubic) const {
    return cubic(std::fabs(compute_signed_numerator(raw_bits))) * scale_;
  }

  double p_, max_value_;
  float scale_;
};

template <class T>
struct GeometricFactory {
  using RawBits = uint32_t;
  using Value = T;
  using Inputs = Array<double, 1>;

  ValueRange<> range;
  double max_value;

  GPURAND_FN PortableGeometric<T> make_sampler(Inputs p) const { return {p[0], max_value}; }
  GPURAND_FN bool accepts(Inputs p) const { return range.contains(p[0]); }
  GPURAND_FN static void assert_accepted(bool accepted) {
    GPURAND_ASSERT(accepted, "gpurand: p must be in (0, 1], and large enough for t's dtype");
  }
};

}  // namespace gpurand
