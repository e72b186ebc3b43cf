// The uniform distribution on [low, high), sampled by scaling the high raw bits to that range.
#pragma once

#include <cmath>

#include "gpurand/detail/math/float_conversion.h"

namespace gpurand {

// Rounds down, so that each value gets the probability of the interval up to the next value.
template <class T>
struct PortableUniform {
  using RawBits = Bits<T>;
  using Value = T;

  Real<T> low, range;
  Real<T> max_value;  // the largest T below high, or low if the bounds are equal

  PortableUniform(T low, T high)
      : low(widen(low)),
        range(widen(high) - widen(low)),
        max_value(max(widen(low), widen(get_previous_value(high)))) {}

  GPURAND_FN T operator()(RawBits raw_bits) const {
    const Real<T> u = convert_to_uniform(raw_bits);
    const Real<T> x = std::fma(u, range, low);
    if constexpr (sizeof(T) == 2) {
      return round_down_to<T>(min(x, max_value));
    } else {
      // The sign of the rounding error indicates whether `x` was rounded up.
      return step_down_if_signed(x, std::fma(u, range, low - x));
    }
  }

 private:
  GPURAND_FN static float convert_to_uniform(uint16_t raw_bits) {
    return bit_cast<float>(0x43000000u | raw_bits) - 128;
  }
  GPURAND_FN static float convert_to_uniform(uint32_t raw_bits) {
    return to_fraction<float>(raw_bits >> 8);
  }
  GPURAND_FN static double convert_to_uniform(uint64_t raw_bits) {
    return to_fraction<double>(raw_bits >> 11);
  }
};

}  // namespace gpurand
