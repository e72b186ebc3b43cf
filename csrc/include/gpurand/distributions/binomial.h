// The binomial distribution, P(k) = C(n, k) p^k (1 - p)^(n - k).
#pragma once

#include <cmath>

#include "gpurand/detail/count_sampler.h"
#include "gpurand/detail/value_range.h"

namespace gpurand {

struct BinomialSampler {
  using Value = SplitCount;
  using Inputs = Array<double, 2>;  // count and p
  using Words = Array<PhiloxBlock<>, 1>;

  double max_count, max_mean;  // limits on n and n * p; at least one must be satisfied

  GPURAND_FN static Proposal<SplitCount> generate_proposal(Inputs inputs, const Words& words) {
    const bool counts_failures = inputs[1] > 0.5;
    const double n = inputs[0], p = counts_failures ? 1 - inputs[1] : inputs[1];
    auto [k, accepted] =
        CountSampler<true>{n * p, n, static_cast<float>(p)}.generate_proposal(words);
    return {{counts_failures ? n - k.base : k.base, counts_failures ? -k.offset : k.offset},
            accepted};
  }
  GPURAND_FN bool fits_dtype(double n, double p) const {
    return n <= max_count || n * p <= max_mean;
  }
  GPURAND_FN bool accepts(Inputs inputs) const {
    return ValueRange<>{0, kMaxCount}.contains(inputs[0]) && inputs[0] == std::floor(inputs[0]) &&
           ValueRange<>{0, 1}.contains(inputs[1]) && fits_dtype(inputs[0], inputs[1]);
  }
  // A NaN parameter produces NaN, as in ATen.
  GPURAND_FN static bool clamp_parameters(Inputs& inputs) {
    const auto [count, p] = inputs.elements;
    if (count <= 0 || p <= 0) {
      inputs = {0, 0};
    } else if (std::isnan(count + p)) {
      inputs = {NAN, 1};
    } else {
      inputs = {std::floor(min(count, 0x1p1023)), min(p, 1.0)};
    }
    return true;
  }
  GPURAND_FN static void assert_accepted(bool accepted) {
    GPURAND_ASSERT(accepted,
                   "gpurand: count must be an integer in [0, 2^53], p in [0, 1], and both small "
                   "enough for t's dtype");
  }
};

}  // namespace gpurand
