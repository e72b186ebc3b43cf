// The normal distribution truncated to [a, b], sampled by inverse CDF or by rejection (Robert,
// "Simulation of truncated normal variables", 1995).
#pragma once

#include <cmath>
#include <limits>

#include "gpurand/distributions/normal.h"

namespace gpurand {

// Maps the raw bits linearly to the range of the CDF over [a, b], and applies the inverse CDF. That
// has too little resolution for a narrow interval or one far in a tail, so those use rejection. A
// numerator is a tail probability times kDenominator.
template <class T>
class PortableTruncNormal {
 public:
  using RawBits = Bits<Real<T>>;
  using Value = T;

  PortableTruncNormal(double mean, double stddev, double a, double b)
      : mean_(static_cast<R>(mean)),
        stddev_(static_cast<R>(stddev)),
        a_(static_cast<R>(a)),
        b_(static_cast<R>(b)),
        alpha_(static_cast<R>(compute_scaled_distance(mean, a, stddev))),
        beta_(static_cast<R>(compute_scaled_distance(mean, b, stddev))),
        near_bound_(b < mean ? b : a),
        signed_stddev_(b < mean ? -stddev : stddev),
        start_(compute_scaled_distance(mean, near_bound_, signed_stddev_)),
        width_(compute_scaled_distance(a, b, stddev)) {
    // Leaving the numerators at zero sends every element to the slow path, which uses rejection.
    if (width_ < 1. / 16 || start_ > 5) return;
    const double alpha_tail = find_tail_numerator(alpha_), beta_tail = find_tail_numerator(beta_);
    const double mass_below = alpha_ > 0 ? kDenominator - alpha_tail : alpha_tail;
    const double mass_above = beta_ < 0 ? kDenominator - beta_tail : beta_tail;
    // Uses the smaller tail probabilities, which are more precise.
    const double mass_inside = alpha_ > 0  ? alpha_tail - beta_tail
                               : beta_ < 0 ? beta_tail - alpha_tail
                                           : kDenominator - mass_below - mass_above;
    const double interval_probability = mass_inside / kDenominator;
    lower_origin_ = static_cast<R>(mass_below + interval_probability / 2);
    upper_origin_ = static_cast<R>(mass_above + interval_probability / 2);
    spacing_ = static_cast<R>(interval_probability);
  }

  GPURAND_FN T operator()(RawBits raw_bits) const {
    return round_to<T>(scale_and_shift(compute_fast_quantile(raw_bits)));
  }
  GPURAND_FN bool needs_slow_path(RawBits raw_bits) const {
    return is_fast_path_invalid(raw_bits, compute_fast_quantile(raw_bits));
  }

  template <class BitSource>
  GPURAND_FN T sample_slow_path(BitSource next_raw_bits) const {
    if (spacing_ == 0)
      return clamp_and_round(static_cast<R>(
          std::fma(sample_distance_by_rejection(next_raw_bits), signed_stddev_, near_bound_)));
    for (;;) {
      const RawBits raw_bits = next_raw_bits();
      const R z = apply_sign(compute_lower_quantile(compute_numerator(raw_bits)), raw_bits);
      // If |mean| is much larger than stddev, rounding can put every scaled value outside [a, b].
      if (!is_out_of_bounds(scale_and_shift(z)) || (alpha_ <= z && z <= beta_))
        return clamp_and_round(scale_and_shift(z));
    }
  }

  static constexpr int kTableSize = kIntervalsPerTail;

  GPURAND_FN static const Cubic* get_table()
    requires(sizeof(T) < 8)
  {
    return StandardNormal::get_table();
  }

  GPURAND_FN int get_table_index(RawBits raw_bits) const {
    return get_interval_index(max(compute_numerator(raw_bits), R{1}));
  }

  GPURAND_FN T operator()(RawBits raw_bits, const Cubic& cubic) const {
    return round_to<T>(scale_and_shift(apply_sign(cubic(compute_numerator(raw_bits)), raw_bits)));
  }

  GPURAND_FN bool needs_slow_path(RawBits raw_bits, const Cubic& cubic) const {
    return is_fast_path_invalid(raw_bits, apply_sign(cubic(compute_numerator(raw_bits)), raw_bits));
  }

 private:
  using R = Real<T>;
  static constexpr int kBitCount = 8 * sizeof(RawBits);
  static constexpr double kDenominator = kBitCount == 32 ? 0x1p32 : 0x1p64;
  // Smaller numerators are outside the domain of the table, or of the central polynomial.
  static constexpr R kMinFastPathNumerator = kBitCount == 32 ? 1 : 0x1p53;

  // Returns (to - from) / scale, even if the difference overflows.
  static double compute_scaled_distance(double from, double to, double scale) {
    return std::isinf(to - from) ? (to / 2 - from / 2) / scale * 2 : (to - from) / scale;
  }

  // Returns the standard normal quantile of the probability numerator / kDenominator.
  GPURAND_FN static R compute_lower_quantile(R numerator) {
    if constexpr (kBitCount == 32) {
      if (numerator >= kMinFastPathNumerator)
        return get_table()[get_interval_index(numerator)](numerator);
    }
    return static_cast<R>(StandardNormal::compute_quantile<false>(numerator / kDenominator));
  }

  // Returns the numerator of the tail beyond |z|, for a probability of at least 2^-64, where the
  // domain of the quantile ends.
  static R find_tail_numerator(R z) {
    const auto make_numerator = [](RawBits ulp_count) {
      return bit_cast<R>(bit_cast<RawBits>(static_cast<R>(kDenominator * 0x1p-64)) + ulp_count);
    };
    const auto is_beyond_z = [&](RawBits ulp_count) {
      return make_numerator(ulp_count) < kDenominator / 2 &&
             compute_lower_quantile(make_numerator(ulp_count)) < -std::fabs(z);
    };
    return make_numerator(bisect<RawBits>(std::numeric_limits<R>::digits + 5, is_beyond_z));
  }

  // Each tail's numerator is measured from its own end, which preserves precision.
  GPURAND_FN R map_to_numerator(R origin, RawBits raw_bits) const {
    if constexpr (kBitCount == 32) {
      return std::fma(static_cast<R>(raw_bits), spacing_, origin);
    } else {
      return std::fma(to_double(raw_bits), spacing_, origin);
    }
  }
  GPURAND_FN R compute_lower_numerator(RawBits raw_bits) const {
    return map_to_numerator(lower_origin_, raw_bits);
  }
  GPURAND_FN R compute_upper_numerator(RawBits raw_bits) const {
    return map_to_numerator(upper_origin_, ~raw_bits);
  }
  GPURAND_FN R compute_numerator(RawBits raw_bits) const {
    return min(compute_lower_numerator(raw_bits), compute_upper_numerator(raw_bits));
  }

  GPURAND_FN R apply_sign(R z, RawBits raw_bits) const {
    return apply_tail_sign(z, bit_cast<RawBits>(compute_upper_numerator(raw_bits) -
                                                compute_lower_numerator(raw_bits)));
  }

  GPURAND_FN R compute_fast_quantile(RawBits raw_bits) const {
    if constexpr (kBitCount == 32) {
      return apply_sign(get_table()[get_table_index(raw_bits)](compute_numerator(raw_bits)),
                        raw_bits);
    } else {
      return apply_sign(
          StandardNormal::compute_quantile<true>(compute_numerator(raw_bits) / kDenominator),
          raw_bits);
    }
  }

  // The approximation error of the inverse CDF can put a few values outside [a, b].
  GPURAND_FN bool is_out_of_bounds(R x) const { return (x < a_) | (x > b_); }

  GPURAND_FN bool is_fast_path_invalid(RawBits raw_bits, R z) const {
    return (compute_numerator(raw_bits) < kMinFastPathNumerator) |
           is_out_of_bounds(scale_and_shift(z));
  }

  GPURAND_FN R scale_and_shift(R z) const { return std::fma(z, stddev_, mean_); }

  GPURAND_FN T clamp_and_round(R x) const { return round_to<T>(x < a_ ? a_ : x > b_ ? b_ : x); }

  // Returns the distance from near_bound_ in standard deviations. The acceptance rate is above 1/3.
  template <class BitSource>
  GPURAND_FN double sample_distance_by_rejection(BitSource& next_raw_bits) const {
    const auto next_uniform = [&] { return to_double(next_raw_bits() | 1) / kDenominator; };
    // Computes (start_ + y)^2 - start_^2 without forming 2 * start_, which could overflow.
    const auto compute_square_increase = [&](double y) { return y * (start_ + y / 2) * 2; };
    const bool uses_uniform_proposal = compute_square_increase(width_) <= 2;
    const double mode = min(start_, 0.0);
    for (;;) {
      const double u = next_uniform();
      const double y = uses_uniform_proposal ? u * width_ : -portable_log(u) / start_;
      const double rejection_threshold =
          uses_uniform_proposal ? compute_square_increase(y) + mode * mode : y * y;
      if (rejection_threshold <= -2 * portable_log(next_uniform()) && y <= width_) return y;
    }
  }

  R mean_, stddev_, a_, b_;
  R alpha_, beta_;  // (a - mean) / stddev and (b - mean) / stddev
  // The first numerator of each tail, and the difference between consecutive numerators.
  R lower_origin_ = 0, upper_origin_ = 0, spacing_ = 0;
  // For rejection sampling. start_ is the standardized near_bound_, and width_ is (b - a) / stddev.
  double near_bound_, signed_stddev_, start_, width_;
};

}  // namespace gpurand
