// Stochastic rounding. A value rounds away from zero with a probability equal to its distance, in
// ULPs, from its neighbor toward zero, which preserves its expectation. The direction is an exact
// Bernoulli sample.
#pragma once

#include <cmath>
#include <limits>

#include "gpurand/detail/math/arithmetic.h"
#include "gpurand/distributions/bernoulli.h"

namespace gpurand {

struct FloatFormat {
  int fraction_bits, min_exponent;
  float max_finite;
  float overflow_threshold;  // the smallest value that round-to-nearest takes above max_finite
};

template <class T>
constexpr FloatFormat kFloatFormat =
    std::is_same_v<T, BFloat16>     ? FloatFormat{7, -126, 0x1.fep127f, 0x1.ffp127f}
    : std::is_same_v<T, Half>       ? FloatFormat{10, -14, 65504, 65520}
    : std::is_same_v<T, Float8E5M2> ? FloatFormat{2, -14, 57344, 61440}
                                    : FloatFormat{3, -6, 448, 0x1.d00002p8f};

// The sampler that rounds `x` to T. The fast path evaluates the first digit of PortableBernoulli's
// comparison as the carry of an integer addition.
template <class T, class R>
struct StochasticRounding {
  using RawBits = uint16_t;
  using Value = T;

  R x;
  // From this magnitude on, `x` gets the bit pattern that follows T's largest finite value.
  float overflow_threshold;

  GPURAND_FN T operator()(RawBits raw_bits) const {
    return kIsTruncation ? static_cast<T>(add_random_digit(raw_bits) >> kExtraBitCount)
                         : apply_sign(add_random_digit(raw_bits) >> kExtraBitCount);
  }

  GPURAND_FN bool needs_slow_path(RawBits raw_bits) const {
    return ((~add_random_digit(raw_bits) >> (kExtraBitCount - 15) & 0x7fff) == 0) |
           !(std::fabs(x) <= kMaxFinite);
  }

  template <class BitSource>
  GPURAND_FN T sample_slow_path(BitSource next_raw_bits) const {
    if (std::isnan(x)) return get_canonical_nan<T>();
    const double scaled =
        static_cast<double>(get_clamped_magnitude()) * compute_scale<double>() * 0x1p-15;
    const auto truncated = static_cast<int32_t>(scaled);
    const uint32_t rounds_away =
        PortableBernoulli<uint32_t>(scaled - truncated, 1).sample_slow_path(next_raw_bits);
    return apply_sign(truncated + (get_binade_index() << kFractionBits) + rounds_away +
                      (static_cast<float>(std::fabs(x)) >= overflow_threshold ? 1 : 0));
  }

 private:
  static constexpr int kFractionBits = kFloatFormat<T>.fraction_bits,
                       kMinExponent = kFloatFormat<T>.min_exponent;
  static constexpr R kMaxFinite = kFloatFormat<T>.max_finite;
  // Whether T's bit pattern is the high half of R's.
  static constexpr bool kIsTruncation = std::is_same_v<T, BFloat16> && sizeof(R) == 4;
  static constexpr int kExtraBitCount = kIsTruncation ? 16 : 15;

  // Returns min(|x|, kMaxFinite), or kMaxFinite if `x` is NaN.
  GPURAND_FN R get_clamped_magnitude() const { return min(std::fabs(x), R{kMaxFinite}); }

  // Returns the binade of `x`, counted from that of T's smallest normal number. Subnormals of T are
  // also in binade 0.
  GPURAND_FN int get_binade_index() const {
    using Limits = std::numeric_limits<R>;
    const auto biased_exponent =
        static_cast<int>(bit_cast<Bits<R>>(get_clamped_magnitude()) >> (Limits::digits - 1));
    return max(biased_exponent - (Limits::max_exponent - 1 + kMinExponent), 0);
  }

  // Returns the power of two that scales one ULP of T at `x` to 2^15.
  template <class Float>
  GPURAND_FN Float compute_scale() const {
    using Limits = std::numeric_limits<Float>;
    const int biased_exponent =
        Limits::max_exponent - 1 + kFractionBits + 15 - kMinExponent - get_binade_index();
    return bit_cast<Float>(static_cast<Bits<Float>>(biased_exponent) << (Limits::digits - 1));
  }

  // Returns the bits of `x` truncated to T, followed by kExtraBitCount more fraction bits, plus the
  // complement of the 15-bit digit in `raw_bits`.
  GPURAND_FN uint32_t add_random_digit(RawBits raw_bits) const {
    const uint32_t complement = ~uint32_t{raw_bits} & 0x7fff;
    if constexpr (kIsTruncation) {
      return bit_cast<uint32_t>(x) + 2 * complement;
    } else {
      return static_cast<int32_t>(get_clamped_magnitude() * compute_scale<R>()) +
             (get_binade_index() << (kFractionBits + 15)) + complement;
    }
  }

  GPURAND_FN T apply_sign(uint32_t bits) const {
    return static_cast<T>(bits | static_cast<uint32_t>(bit_cast<Bits<R>>(x) >>
                                                       (8 * sizeof(R) - 1) << (8 * sizeof(T) - 1)));
  }
};

template <class T, class R>
struct CopyStochasticFunctor {
  using RawBits = uint16_t;
  using Value = T;
  using Inputs = Array<R, 1>;

  float overflow_threshold;

  GPURAND_FN StochasticRounding<T, R> make_sampler(Inputs source) const {
    return {source[0], overflow_threshold};
  }
};

template <class T>
struct AddStochasticFunctor {
  using RawBits = uint16_t;
  using Value = T;
  using FirstInput = T;
  using Inputs = Array<float, 3>;  // t, other and alpha
  static constexpr int kConstantInputCount = 1;

  float overflow_threshold;

  GPURAND_FN StochasticRounding<T, float> make_sampler(Inputs inputs) const {
    return {std::fma(inputs[2], inputs[1], inputs[0]), overflow_threshold};
  }
};

}  // namespace gpurand
