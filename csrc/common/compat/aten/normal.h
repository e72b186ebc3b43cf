// Samplers that emulate ATen's normal_.
#pragma once

#include <cmath>
#include <numbers>

#include "common/compat/aten/cephes.h"
#include "common/compat/aten/uniform_conversion.h"
#include "gpurand/detail/math/log.h"
#include "gpurand/detail/math/sine.h"

namespace gpurand {

// cuRAND's Box-Muller transform. It is bit-exact only on an NVIDIA GPU, whose logarithm and sine it
// uses; other devices approximate them.
template <class T>
struct AtenCudaNormal {
  using R = Real<T>;
  using RawBits = R;  // a standard normal value
  using Value = T;

  R mean, stddev;

  GPURAND_FN T operator()(RawBits z) const { return round_to<T>(std::fma(z, stddev, mean)); }

  // Converts one Philox block to 4 float32 or 2 float64 standard normal values.
  GPURAND_FN static auto transform_block(const Array<uint32_t, 4>& block) {
    const GpuUniformConverter<R> converter(Vendor::kNvidia);
    constexpr int kCount = sizeof block / sizeof(RawBits);
    const auto words = bit_cast<Array<Bits<R>, kCount>>(block);
    Array<RawBits, kCount> z;
    GPURAND_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      const R radius = compute_sqrt(
          -2 * compute_log(converter.convert_to_uniform(converter.extract_numerator(words[i]))));
      const Array<R, 2> point = compute_sin_cos(converter, words[i + 1]);
      z[i] = point[0] * radius;
      z[i + 1] = point[1] * radius;
    }
    return z;
  }

 private:
#ifdef GPURAND_PTX
  __device__ static R compute_log(R x) { return log(x); }

  __device__ static Array<R, 2> compute_sin_cos(GpuUniformConverter<R> converter, Bits<R> word) {
    Array<R, 2> point;
    if constexpr (sizeof(T) == 8) {
      sincospi(2 * converter.convert_to_uniform(converter.extract_numerator(word)), &point[0],
               &point[1]);
    } else {
      constexpr float kRadiansPerStep = 0x1p-31f * std::numbers::pi_v<float>;
      __sincosf(std::fma(static_cast<float>(word), kRadiansPerStep, kRadiansPerStep / 2), &point[0],
                &point[1]);
    }
    return point;
  }
#else
  GPURAND_FN static R compute_log(R x) { return portable_log(x); }

  GPURAND_FN static Array<R, 2> compute_sin_cos(GpuUniformConverter<R> converter, Bits<R> word) {
    // (pi - angle) / pi, for angle = 2 pi u.
    const R reflected_angle =
        1 - 2 * converter.convert_to_uniform(converter.extract_numerator(word));
    const R magnitude = std::fabs(reflected_angle);
    return {std::copysign(sin_pi(min(magnitude, 1 - magnitude)), reflected_angle),
            sin_pi(magnitude - R{0.5})};
  }
#endif
};

// ATen's Box-Muller transform on a CPU with AVX2. In each group of 16 words, word i sets the radius
// and word i + 8 the angle of output elements i and i + 8.
template <class T>
struct AtenCpuNormal {
  using Value = T;
  static constexpr int kGroupSize = 16;

  float mean, stddev;

  GPURAND_FN Array<T, 2> operator()(uint32_t radius_bits, uint32_t angle_bits) const {
    using Converter = CpuUniformConverter<float>;
    const float radius = std::sqrt(
        -2 *
        cephes::log(1 - Converter::convert_to_uniform(Converter::extract_numerator(radius_bits))));
    Array<float, 2> point =
        cephes::cos_sin(2 * std::numbers::pi_v<float> *
                        Converter::convert_to_uniform(Converter::extract_numerator(angle_bits)));
    return {round_to<T>(std::fma(radius * point[0], stddev, mean)),
            round_to<T>(std::fma(radius * point[1], stddev, mean))};
  }
};

}  // namespace gpurand
