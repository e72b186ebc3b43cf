// The Poisson distribution, P(k) = mean^k e^-mean / k!.
#pragma once

#include "gpurand/detail/count_sampler.h"
#include "gpurand/detail/value_range.h"

namespace gpurand {

struct PoissonSampler {
  using Value = SplitCount;
  using Inputs = Array<double, 1>;
  using Words = Array<PhiloxBlock<>, 1>;

  ValueRange<> rate_range;

  GPURAND_FN static Proposal<SplitCount> generate_proposal(Inputs rate, const Words& words) {
    return CountSampler<false>{rate[0], INFINITY, 0}.generate_proposal(words);
  }
  GPURAND_FN bool accepts(Inputs rate) const { return rate_range.contains(rate[0]); }
  // For a rate beyond float32's range, every proposal is rejected, and the value of the last one is
  // the rate.
  GPURAND_FN static bool clamp_parameters(Inputs& rate) { return rate[0] >= 0; }
  GPURAND_FN static void assert_accepted(bool accepted) {
    GPURAND_ASSERT(accepted, "gpurand: rate must be in [0, 2^53], and small enough for t's dtype");
  }
};

}  // namespace gpurand
