// Sampling by inverse CDF.
//
// For b raw bits, the probability is (raw_bits | 1) / 2^b. Interpreted as a signed integer, the
// same bits are the distance from the nearer of 0 and 1, so both tails keep full precision. The
// magnitude of that integer is the numerator of the tail probability.
#pragma once

#include "gpurand/sample.h"

namespace gpurand {

template <class RawBits>
GPURAND_FN bool is_upper_tail(RawBits raw_bits) {
  return static_cast<std::make_signed_t<RawBits>>(raw_bits) < 0;
}

GPURAND_FN double compute_tail_probability(uint64_t raw_bits) {
  return to_double((is_upper_tail(raw_bits) ? ~raw_bits : raw_bits) | 1) * 0x1p-64;
}

// Returns the tail probability times 2^32, negated for the upper tail.
GPURAND_FN float compute_signed_numerator(uint32_t raw_bits) {
  return static_cast<float>(static_cast<int32_t>(raw_bits | 1));
}

// For a symmetric distribution: negates `lower_tail_value` if `raw_bits` is in the upper tail.
template <class R>
GPURAND_FN R apply_tail_sign(R lower_tail_value, Bits<R> raw_bits) {
  constexpr Bits<R> kSignMask = Bits<R>{1} << (8 * sizeof(R) - 1);
  return bit_cast<R>(bit_cast<Bits<R>>(lower_tail_value) ^ (raw_bits & kSignMask));
}

struct alignas(16) Cubic {
  float c0, c1, c2, c3;

  GPURAND_FN float operator()(float x) const {
    return std::fma(std::fma(std::fma(c3, x, c2), x, c1), x, c0);
  }
};

// A table has one cubic polynomial in the numerator for each quarter of a binade. The upper tail of
// an asymmetric distribution starts at kUpperTailOffset, which puts the most probable intervals of
// the two tails in different GPU cache banks. csrc/codegen/generate_inverse_cdf_tables.py generates
// the tables.
inline constexpr int kUpperTailOffset = 132;
inline constexpr int kIntervalsPerTail = 4 * 31 + 1;

// Returns the index of the interval that contains |numerator|, which must be at least 1.
GPURAND_FN int get_interval_index(float numerator) {
  return static_cast<int32_t>(bit_cast<uint32_t>(numerator) >> 21 & 0x3ff) - (127 << 2);
}

GPURAND_FN Cubic load_cubic(const Cubic* table, int table_index) {
#if defined(GPURAND_NVCC) || defined(__HIP__)
  return table[table_index];
#else
  // g++ vectorizes loads of single floats, but not loads of a struct.
  const auto load_coefficient = [table](int index) GPURAND_INLINE_LAMBDA {
    float coefficient;
    __builtin_memcpy(&coefficient, reinterpret_cast<const char*>(table) + sizeof(float) * index,
                     sizeof(float));
    return coefficient;
  };
  const int base = 4 * table_index;
  return {load_coefficient(base), load_coefficient(base | 1), load_coefficient(base | 2),
          load_coefficient(base | 3)};
#endif
}

// Returns the standard quantile of a symmetric Distribution, without a slow path: from its table
// for 32 raw bits, or from compute_exact_quantile() for 64.
template <class Distribution, class RawBits>
GPURAND_FN auto sample_standard_value(RawBits raw_bits) {
  static_assert(Distribution::kSymmetric);
  if constexpr (sizeof raw_bits == 8) {
    return apply_tail_sign(Distribution::compute_exact_quantile(raw_bits), raw_bits);
  } else {
    const float numerator = std::fabs(compute_signed_numerator(raw_bits));
    return apply_tail_sign(
        load_cubic(Distribution::get_table(), get_interval_index(numerator))(numerator), raw_bits);
  }
}

// Samples shift + scale * z, where z follows Distribution. Distribution provides:
//
//   kSymmetric                          Whether the quantile functions cover only the lower tail.
//   get_table()                         The cubics for float32 and the 16-bit types.
//   compute_exact_quantile(uint64_t)    The quantile for float64.
//
// and optionally:
//
//   is_extreme_tail(uint32_t)           Whether the raw bits are so far in a tail that they need a
//                                       second word and compute_exact_quantile().
//   compute_central_quantile(uint64_t)  A faster equivalent of compute_exact_quantile(), for raw
//                                       bits that satisfy is_central().
//   kPositive                           If declared, values are clamped to at least kMinPositive.
template <class Distribution, class T>
struct InverseCdf {
  using RawBits = Bits<Real<T>>;
  using Value = T;
  static constexpr bool kHasCentralFastPath =
      sizeof(T) == 8 && requires { Distribution::compute_central_quantile(0); };

  Real<T> shift, scale;

  GPURAND_FN InverseCdf(double shift, double scale)
      : shift(static_cast<Real<T>>(shift)), scale(static_cast<Real<T>>(scale)) {}

  GPURAND_FN T operator()(RawBits raw_bits) const {
    if constexpr (sizeof(T) < 8) {
      return (*this)(raw_bits, get_table()[get_table_index(raw_bits)]);
    } else if constexpr (kHasCentralFastPath) {
      return scale_and_round(
          mirror_if_symmetric(Distribution::compute_central_quantile(raw_bits), raw_bits));
    } else {
      return scale_and_round(
          mirror_if_symmetric(Distribution::compute_exact_quantile(raw_bits), raw_bits));
    }
  }

  static constexpr int kTableSize =
      Distribution::kSymmetric ? kIntervalsPerTail : kUpperTailOffset + kIntervalsPerTail;

  GPURAND_FN static const Cubic* get_table()
    requires(sizeof(T) < 8)
  {
    return Distribution::get_table();
  }

  GPURAND_FN static int get_table_index(uint32_t raw_bits) {
    // Scaling an upper-tail numerator by 2^33 adds 4 * 33 = kUpperTailOffset to its index.
    const float numerator = compute_signed_numerator(raw_bits);
    return get_interval_index(Distribution::kSymmetric ? numerator
                                                       : max(numerator, numerator * -0x1p33f));
  }

  GPURAND_FN T operator()(RawBits raw_bits, const Cubic& cubic) const {
    return scale_and_round(
        mirror_if_symmetric(cubic(std::fabs(compute_signed_numerator(raw_bits))), raw_bits));
  }

  GPURAND_FN bool needs_slow_path(RawBits raw_bits, const Cubic& /*cubic*/ = {}) const
    requires(sizeof(T) < 8 && requires { Distribution::is_extreme_tail(0); })
  {
    return Distribution::is_extreme_tail(raw_bits);
  }

  GPURAND_FN bool needs_slow_path(RawBits raw_bits) const
    requires kHasCentralFastPath
  {
    return !Distribution::is_central(raw_bits);
  }

  template <class BitSource>
  GPURAND_FN T sample_slow_path(BitSource next_raw_bits) const {
    const uint64_t initial_bits = next_raw_bits();
    if constexpr (kHasCentralFastPath)
      return scale_and_round(
          mirror_if_symmetric(Distribution::compute_exact_quantile(initial_bits), initial_bits));
    return scale_and_round(static_cast<float>(
        Distribution::compute_exact_quantile(initial_bits << 32 | next_raw_bits())));
  }

 private:
  GPURAND_FN static Real<T> mirror_if_symmetric(Real<T> z, RawBits raw_bits) {
    return Distribution::kSymmetric ? apply_tail_sign(z, raw_bits) : z;
  }

  GPURAND_FN T scale_and_round(Real<T> z) const {
    const Real<T> x = std::fma(z, scale, shift);
    if constexpr (requires { Distribution::kPositive; })
      return round_to<T>(max(x, Real<T>(kMinPositive<T>)));
    return round_to<T>(x);
  }
};

}  // namespace gpurand
