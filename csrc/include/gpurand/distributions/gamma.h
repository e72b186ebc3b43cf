// The gamma distribution, with density x^(a - 1) e^-x / Gamma(a), by the method of Marsaglia and
// Tsang ("A simple method for generating gamma variables", 2000).
#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "gpurand/detail/math/exp.h"
#include "gpurand/detail/rejection.h"
#include "gpurand/detail/value_range.h"
#include "gpurand/distributions/normal.h"

namespace gpurand {

// For parameters in this range, no intermediate result underflows or overflows in float32.
template <class R>
constexpr ValueRange<R> kGammaRange{R{1e-25}, R{1e25}};

// Represents significand * 2^exponent, so that small values do not underflow.
template <class R>
struct ScaledValue {
  R significand, exponent;
};

// Generates one proposal for concentration `a` and rate 1.
template <class R>
GPURAND_FN Proposal<ScaledValue<R>> propose_gamma(R a, Bits<R> normal_bits, Bits<R> uniform_bits) {
  const R d = a + (a < 1 ? R(2. / 3) : R(-1. / 3));
  const R unclamped_t =
      divide_rounded(sample_standard_value<StandardNormal>(normal_bits), 3 * compute_sqrt(d));
  const R t = max(unclamped_t, R{0x1p-24 - 1}), w = 1 + t;
  // The paper's acceptance test, rearranged to avoid cancellation for large d.
  const R rejection_threshold =
      3 * d * std::fma(t * t, std::fma(t, R(1. / 3), R{-0.5}), compute_x_minus_log1p(t));
  const R acceptance_margin = -portable_log(to_open_uniform(uniform_bits)) - rejection_threshold;
  const R significand = t < R{-0.25} ? d * w * w * w : std::fma(d, t * std::fma(t, t + 3, R{3}), d);
  // For a < 1, the variate for a + 1 is multiplied by exp(-E / a), where E is exponential. The
  // exponential distribution is memoryless, so a positive acceptance_margin can be used as E.
  const R exponent = a < 1 ? divide_rounded(max(acceptance_margin, R{0}) * -kLog2E<R>, a) : 0;
  const bool is_in_support = unclamped_t == t;
  return {{significand, exponent}, is_in_support & (acceptance_margin > 0)};
}

template <class R>
struct GammaInputs {
  using Value = R;
  using Inputs = Array<R, 2>;
  // At a rate of 1, ScaledValue::exponent overflows only for concentrations below this value.
  static constexpr R kMinConcentration = 128 * std::numeric_limits<R>::min();
  static constexpr R kMaxFinite = std::numeric_limits<R>::max();

  GPURAND_FN static bool accepts(Inputs inputs) {
    constexpr ValueRange<R> kRange = kGammaRange<R>;
    return kRange.contains(inputs[0]) & kRange.contains(inputs[1]);
  }
  GPURAND_FN static bool clamp_parameters(Inputs& inputs, R max_value = kMaxFinite) {
    for (R& parameter : inputs.elements)
      parameter = min(max(parameter, kMinConcentration), max_value);
    return true;
  }
  GPURAND_FN static void assert_accepted(bool accepted) {
    GPURAND_ASSERT(accepted, "gpurand: a concentration or a rate must be in [1e-25, 1e25]");
  }
};

enum class GammaOutput : uint8_t {
  kValue,
  kLog,
  kValueOrLog,  // the value if it is at least 2^-40, and otherwise its (negative) logarithm
};

template <class R>
struct GammaSampler : GammaInputs<R> {
  using Words = Array<PhiloxBlock<>, 1>;

  GammaOutput output;
  R min_value;

  // For kValueOrLog, row normalization requires the reciprocal of a row's maximum to be a normal
  // number.
  GPURAND_FN bool clamp_parameters(Array<R, 2>& inputs) const {
    using Base = GammaInputs<R>;
    return Base::clamp_parameters(
        inputs, output == GammaOutput::kValueOrLog ? Base::kMaxFinite / 8 : Base::kMaxFinite);
  }

  GPURAND_FN Proposal<R> generate_proposal(Array<R, 2> inputs, const Words& words) const {
    auto [gamma, accepted] =
        propose_gamma(inputs[0], extract_raw_bits<R>(words, 0), extract_raw_bits<R>(words, 1));
    R value = gamma.significand * divide_rounded(R{1}, inputs[1]);
    if (gamma.exponent != 0) value = PowerOfTwo(gamma.exponent).multiply_by(value);
    if ((output == GammaOutput::kLog) |
        ((output == GammaOutput::kValueOrLog) & (value < R{0x1p-40}))) {
      value = std::fma(gamma.exponent, std::numbers::ln2_v<R>,
                       portable_log(gamma.significand) - portable_log(inputs[1]));
    }
    return {max(value, min_value), accepted};
  }
};

}  // namespace gpurand
