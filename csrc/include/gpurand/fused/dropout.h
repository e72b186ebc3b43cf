// Dropout: computes x * mask / (1 - p), where mask is 1 with probability 1 - p and otherwise 0.
#pragma once

#include "gpurand/detail/transformed_sampler.h"
#include "gpurand/distributions/bernoulli.h"

namespace gpurand {

template <class T>
struct DropoutFunctor {
  using RawBits = uint16_t;
  using Value = T;
  using FirstInput = T;
  using Inputs = Array<Real<T>, 1>;

  PortableBernoulli<Real<T>> mask;
  Real<T> scale;

  GPURAND_FN auto make_sampler(Inputs inputs) const {
    return transform_sampler(mask,
                             [inputs, scale = scale](Real<T> mask_value) GPURAND_INLINE_LAMBDA {
                               return round_result_to<T>(inputs[0] * mask_value * scale);
                             });
  }
};

}  // namespace gpurand
