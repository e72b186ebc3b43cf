// Samplers that emulate ATen's exponential_.
#pragma once

#include <cmath>
#include <limits>
#include <numbers>

#include "common/compat/aten/uniform_conversion.h"
#include "gpurand/detail/math/inverse_cdf.h"
#include "gpurand/detail/math/log.h"

namespace gpurand {

// The formulas of ATen's CUDA exponential_, by the argument of the logarithm.
enum class AtenExponentialFormula : uint8_t {
  kLogOfUniform,     // -log(u): float64, and every dtype before torch 2.16
  kLogOfComplement,  // -log(1 - u): float16, bfloat16 and float32 from torch 2.16
};

// kLogOfUniform, with the same math library calls as ATen. The result is clamped to be positive.
template <class T>
struct AtenCudaExponential {
  using Converter = GpuUniformConverter<Real<T>>;
  using RawBits = typename Converter::RawBits;
  using Value = T;
  static constexpr Real<T> kUlpBelowOne = std::numeric_limits<Real<T>>::epsilon() / 2;

  Real<T> factor;  // -1 / lambd

#ifdef GPURAND_NVCC
  __device__ T operator()(RawBits raw_bits) const {
    const Converter converter(Vendor::kNvidia);
    const Real<T> u = converter.convert_to_uniform(converter.extract_numerator(raw_bits));
    const Real<T> logarithm = sizeof(T) == 8 ? log(u) : __logf(static_cast<float>(u));
    const Real<T> x = factor * (u >= 1 - kUlpBelowOne ? -kUlpBelowOne : logarithm);
    return round_to<T>(max(x, Real<T>(kMinPositive<T>)));
  }
#endif
};

// kLogOfComplement, clamped to be positive. Both u and 1 - u are converted from the raw bits, so
// that each tail has a resolution of 2^-32.
template <class T>
struct AtenCudaComplementExponential {
  using RawBits = uint32_t;
  using Value = T;

  float scale;  // 1 / lambd

#ifdef GPURAND_NVCC
  __device__ T operator()(RawBits raw_bits) const {
    // The first word whose u rounds to 2^-8. Below it, the series of -log(1 - u) has 3 terms.
    constexpr uint32_t kSeriesEnd = (1 << 24) - 1;
    const bool uses_series = raw_bits < kSeriesEnd;
    const float tail = GpuUniformConverter<float>(Vendor::kNvidia)
                           .convert_to_uniform(uses_series ? raw_bits : ~raw_bits);
    float standard_value = uses_series ? tail * evaluate_polynomial({1.f / 3, 0.5f, 1.f}, tail)
                                       : approximate_log2(tail) * -std::numbers::ln2_v<float>;
    if constexpr (std::is_same_v<T, Half>)
      standard_value = max(standard_value, float{kMinPositive<Half>});
    return round_to<T>(max(scale * standard_value, float{kMinPositive<T>}));
  }

 private:
  // The special function unit's logarithm of a normal number, without __log2f's subnormal test.
  __device__ static float approximate_log2(float x) {
    float logarithm = 0;
    asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(logarithm) : "f"(x));
    return logarithm;
  }
#endif
};

// ATen's CPU kernel rounds the math library's float64 result to float32. portable_log rounds to the
// same float32, unless the value is within the two functions' combined error of a rounding tie. The
// slow path then calls the math library.
template <class T>
struct AtenCpuExponential {
  using Converter = CpuUniformConverter<double>;
  using RawBits = uint64_t;
  using Value = T;

  double factor;  // -1 / lambd

  GPURAND_FN T operator()(RawBits raw_bits) const {
    return round_to_output(approximate_value(raw_bits));
  }

  GPURAND_FN bool needs_slow_path(RawBits raw_bits) const {
    // Rounding to a normal float32 discards the low 29 bits; a tie is half of their range. A
    // subnormal result discards more, and always uses the slow path.
    constexpr uint64_t kTie = 1 << 28, kMaxErrorUlps = 16;
    const double x = approximate_value(raw_bits);
    return ((bit_cast<uint64_t>(x) - (kTie - kMaxErrorUlps)) % (2 * kTie) <= 2 * kMaxErrorUlps) |
           (x < 0x1p-126);
  }

  template <class NextRawBits>
  T sample_slow_path(NextRawBits next_raw_bits) const {
    return round_to_output(factor * std::log1p(-Converter::convert_to_uniform(
                                        Converter::extract_numerator(next_raw_bits()))));
  }

 private:
  GPURAND_FN double approximate_value(RawBits raw_bits) const {
    return factor *
           portable_log(1 - Converter::convert_to_uniform(Converter::extract_numerator(raw_bits)));
  }
  GPURAND_FN static T round_to_output(double x) {
    return round_to<T>(max(static_cast<float>(x), float{kMinPositive<T>}));
  }
};

}  // namespace gpurand
