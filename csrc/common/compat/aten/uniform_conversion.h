// ATen's conversions from raw bits to a uniform value. extract_numerator() returns an integer of
// kNumeratorBits bits, and convert_to_uniform() is non-decreasing in that integer.
#pragma once

#include <cmath>

#include "common/compat/aten/gpu_config.h"
#include "gpurand/detail/math/float_conversion.h"

namespace gpurand {

// The conversion of cuRAND or rocRAND, to (0, 1]. The vendor is a run-time value, so that one
// kernel can emulate both.
template <class R>
struct GpuUniformConverter;

template <>
struct GpuUniformConverter<float> {
  using RawBits = uint32_t;
  static constexpr int kNumeratorBits = 32;

  float bias;

  GPURAND_FN explicit GpuUniformConverter(Vendor vendor)
      : bias(vendor == Vendor::kAmd ? 0x1p-32f : 0x1p-33f) {}
  GPURAND_FN static RawBits extract_numerator(RawBits raw_bits) { return raw_bits; }
  GPURAND_FN float convert_to_uniform(RawBits numerator) const {
    return std::fma(static_cast<float>(numerator), 0x1p-32f, bias);
  }
};

template <>
struct GpuUniformConverter<double> {
  using RawBits = uint64_t;
  static constexpr int kNumeratorBits = 53;

  uint32_t xor_mask;  // cuRAND xors the second word into the first; rocRAND does not
  double bias;

  GPURAND_FN explicit GpuUniformConverter(Vendor vendor)
      : xor_mask(vendor == Vendor::kAmd ? 0 : ~0u),
        bias(vendor == Vendor::kAmd ? 0x1p-53 : 0x1p-54) {}
  GPURAND_FN RawBits extract_numerator(RawBits raw_bits) const {
    const auto second_word = static_cast<uint32_t>(raw_bits >> 32);
    return RawBits{second_word >> 11} << 32 |
           (static_cast<uint32_t>(raw_bits) ^ (second_word << 21 & xor_mask));
  }
  GPURAND_FN double convert_to_uniform(RawBits numerator) const {
    return to_fraction<double>(numerator) + bias;
  }
};

// The conversion of ATen's CPU kernels, to [0, 1).
template <class R>
struct CpuUniformConverter;

template <>
struct CpuUniformConverter<float> {
  using RawBits = uint32_t;
  static constexpr int kNumeratorBits = 24;
  GPURAND_FN static RawBits extract_numerator(RawBits raw_bits) { return raw_bits & 0xffffff; }
  GPURAND_FN static float convert_to_uniform(RawBits numerator) {
    return to_fraction<float>(numerator);
  }
};

template <>
struct CpuUniformConverter<double> {
  using RawBits = uint64_t;
  static constexpr int kNumeratorBits = 53;
  // The first word, which is the low half of `raw_bits`, supplies the high bits.
  GPURAND_FN static RawBits extract_numerator(RawBits raw_bits) {
    return (raw_bits & 0x1fffff) << 32 | raw_bits >> 32;
  }
  GPURAND_FN static double convert_to_uniform(RawBits numerator) {
    return to_fraction<double>(numerator);
  }
};

}  // namespace gpurand
