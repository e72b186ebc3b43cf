// A sampler adapter that applies a function to each value.
#pragma once

#include <utility>

#include "gpurand/detail/math/inverse_cdf.h"

namespace gpurand {

// Returns transform(x) for each value x of BaseSampler, whose table and slow path it inherits.
template <class BaseSampler, class Transform>
struct TransformedSampler : BaseSampler {
  using Value = decltype(std::declval<Transform>()(std::declval<typename BaseSampler::Value>()));

  Transform transform;

  template <class... Cubic>
  GPURAND_FN Value operator()(typename BaseSampler::RawBits raw_bits, const Cubic&... cubic) const {
    return transform(BaseSampler::operator()(raw_bits, cubic...));
  }

  template <class BitSource>
  GPURAND_FN Value sample_slow_path(BitSource next_raw_bits) const {
    return transform(BaseSampler::sample_slow_path(next_raw_bits));
  }
};

template <class BaseSampler, class Transform>
GPURAND_FN TransformedSampler<BaseSampler, Transform> transform_sampler(
    const BaseSampler& base_sampler, const Transform& transform) {
  return {base_sampler, transform};
}

}  // namespace gpurand
