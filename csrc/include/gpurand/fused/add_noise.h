// Computes t = fma(alpha, z, t), where z is standard normal, uniform on [-1, 1), or Rademacher.
#pragma once

#include <cmath>

#include "gpurand/detail/transformed_sampler.h"

namespace gpurand {

// Equals 2 * bernoulli(0.5) - 1, which depends only on the high bit of the first 15-bit digit.
template <class R>
struct Rademacher {
  using RawBits = uint16_t;
  using Value = R;

  GPURAND_FN R operator()(RawBits raw_bits) const { return raw_bits & 0x4000 ? -1 : 1; }
};

template <class T, class Noise>
struct AddNoiseFunctor {
  using RawBits = typename Noise::RawBits;
  using Value = T;
  using FirstInput = T;
  using Inputs = Array<Real<T>, 2>;  // t and alpha
  static constexpr int kConstantInputCount = 1;

  Noise noise;

  GPURAND_FN auto make_sampler(Inputs inputs) const {
    return transform_sampler(noise, [inputs](Real<T> z) GPURAND_INLINE_LAMBDA {
      return round_result_to<T>(std::fma(inputs[1], z, inputs[0]));
    });
  }
};

}  // namespace gpurand
