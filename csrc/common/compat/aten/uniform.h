// Samplers that emulate ATen's uniform_.
#pragma once

#include <cmath>

#include "gpurand/detail/math/float_conversion.h"

namespace gpurand {

// ATen's formula u * range + low, as one fma if kFused. A value that would round to `high` or above
// is replaced by `low`.
template <class T, class Converter, bool kFused>
struct AtenUniform {
  using RawBits = typename Converter::RawBits;
  using Value = T;

  Converter converter;
  Real<T> range, low;
  Real<T> limit;  // the minimum value that rounds to `high`
  T rounded_low, high;

  AtenUniform(Converter converter, Real<T> range, Real<T> low, T high)
      : converter(converter),
        range(range),
        low(low),
        limit(widen(high)),
        rounded_low(round_to<T>(low)),
        high(high) {
    if constexpr (sizeof(T) == 2) {
      const float tie = widen(get_previous_value(high)) / 2 + widen(high) / 2;
      limit = widen(round_to<T>(tie)) == widen(high) ? tie : std::nextafter(tie, INFINITY);
    }
  }

  GPURAND_FN T operator()(RawBits raw_bits) const {
    const Real<T> x = scale_to_range(raw_bits);
    return round_to<T>(x < limit ? x : low);
  }

#ifdef GPURAND_PTX
  // Rounds and compares two 16-bit values per instruction. Returns false: no value needs a slow
  // path.
  template <int N>
  __device__ bool sample_packed(const Array<RawBits, N>& raw_bits,
                                Array<uint32_t, N / 2>& words) const
    requires(sizeof(T) == 2)
  {
    using Pair = std::conditional_t<std::is_same_v<T, Half>, __half2, __nv_bfloat162>;
    GPURAND_UNROLL
    for (int i = 0; i < N / 2; ++i) {
      const Array<T, 2> values{round_to<T>(scale_to_range(raw_bits[2 * i])),
                               round_to<T>(scale_to_range(raw_bits[2 * i + 1]))};
      const uint32_t below_high_mask =
          __hlt2_mask(bit_cast<Pair>(values), bit_cast<Pair>(Array<T, 2>{high, high}));
      words[i] = (bit_cast<uint32_t>(values) & below_high_mask) |
                 (static_cast<uint32_t>(rounded_low) * 0x10001 & ~below_high_mask);
    }
    return false;
  }
#endif

 private:
  GPURAND_FN Real<T> scale_to_range(RawBits raw_bits) const {
    const Real<T> u = converter.convert_to_uniform(converter.extract_numerator(raw_bits));
    return kFused ? std::fma(u, range, low) : u * range + low;
  }
};

}  // namespace gpurand
