// The Bernoulli distribution with a separate probability for each element.
#pragma once

#include "gpurand/distributions/bernoulli.h"

namespace gpurand {

template <class R>
struct ProbabilityInput {
  using Inputs = Array<R, 1>;

  GPURAND_FN static bool accepts(Inputs p) { return (0 <= p[0]) & (p[0] <= 1); }
  GPURAND_FN static void assert_accepted(bool accepted) {
    GPURAND_ASSERT(accepted, "gpurand: p must be in [0, 1]");
  }
};

template <class T, class R>
struct PortableTensorBernoulli : ProbabilityInput<R> {
  using RawBits = uint16_t;
  using Value = T;

  T one;

  GPURAND_FN PortableBernoulli<T> make_sampler(Array<R, 1> p) const { return {p[0], one}; }
};

}  // namespace gpurand
