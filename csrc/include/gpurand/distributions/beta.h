// The beta distribution, with density x^(a - 1) (1 - x)^(b - 1) / B(a, b), sampled as X / (X + Y)
// for gamma variates X and Y.
#pragma once

#include <cmath>

#include "gpurand/distributions/gamma.h"

namespace gpurand {

template <class R>
struct BetaSampler : GammaInputs<R> {
  using Words = Array<PhiloxBlock<>, sizeof(R) / 4>;

  GPURAND_FN Proposal<R> generate_proposal(Array<R, 2> inputs, const Words& words) const {
    auto [a, is_a_accepted] =
        propose_gamma(inputs[0], extract_raw_bits<R>(words, 0), extract_raw_bits<R>(words, 1));
    auto [b, is_b_accepted] =
        propose_gamma(inputs[1], extract_raw_bits<R>(words, 2), extract_raw_bits<R>(words, 3));
    // Only the variate with the lower exponent is scaled, so only it can underflow.
    const bool is_a_scaled = a.exponent < b.exponent;
    const R scaled = PowerOfTwo(-std::fabs(a.exponent - b.exponent))
                         .multiply_by(is_a_scaled ? a.significand : b.significand);
    const R unscaled = is_a_scaled ? b.significand : a.significand;
    const R smaller_ratio = min(scaled, unscaled) / (scaled + unscaled);
    return {(scaled < unscaled) == is_a_scaled ? smaller_ratio : 1 - smaller_ratio,
            is_a_accepted & is_b_accepted};
  }
};

}  // namespace gpurand
