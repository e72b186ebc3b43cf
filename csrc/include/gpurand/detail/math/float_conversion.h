// The floating-point storage types, and correctly rounded conversions between them.
#pragma once

#include <cmath>
#include <type_traits>

#include "gpurand/detail/utility.h"

namespace gpurand {

// These are enums because compilers vectorize enums like integers.
enum class Half : uint16_t {};
enum class BFloat16 : uint16_t {};
enum class Float8E4M3 : uint8_t {};  // without infinities
enum class Float8E5M2 : uint8_t {};

// The compute type for storage type T.
template <class T>
using Real = std::conditional_t<sizeof(T) == 8, double, float>;

// The unsigned integer type of the same size as T.
template <class T>
using Bits =
    std::conditional_t<sizeof(T) == 8, uint64_t,
                       std::conditional_t<sizeof(T) == 4, uint32_t,
                                          std::conditional_t<sizeof(T) == 2, uint16_t, uint8_t>>>;

template <class T>
constexpr double kMinPositive = std::is_same_v<T, Half>       ? 0x1p-24
                                : std::is_same_v<T, BFloat16> ? 0x1p-133
                                : std::is_same_v<T, float>    ? 0x1p-149
                                                              : 0x1p-1074;

// Converts `value` exactly to its compute type.
template <class T>
GPURAND_FN Real<T> widen(T value) {
  if constexpr (std::is_same_v<T, BFloat16>) {
    return bit_cast<float>(static_cast<uint32_t>(value) << 16);
  } else if constexpr (std::is_same_v<T, Half>) {
#ifdef GPURAND_PTX
    return __half2float(bit_cast<__half>(value));
#else
    const auto bits = static_cast<uint32_t>(value);
    const uint32_t magnitude = bits & 0x7fff;
    const float subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24f;
    const uint32_t normal = (magnitude << 13) + (magnitude >= 0x7c00 ? 224 << 23 : 112 << 23);
    const uint32_t float_bits = magnitude < 0x400 ? bit_cast<uint32_t>(subnormal) : normal;
    return bit_cast<float>(float_bits | (bits & 0x8000) << 16);
#endif
  } else if constexpr (std::is_same_v<T, Float8E5M2>) {
    return widen(static_cast<Half>(static_cast<uint32_t>(value) << 8));
  } else if constexpr (std::is_same_v<T, Float8E4M3>) {
    const auto bits = static_cast<uint32_t>(value);
    const uint32_t magnitude = (bits & 0x7f) == 0x7f ? 0x7fff : (bits & 0x7f) << 7;
    return widen(static_cast<Half>((bits & 0x80) << 8 | magnitude)) * 256;
  } else {
    return value;
  }
}

#ifndef GPURAND_PTX
// Returns the float32 bits of the largest power of two that is at most |x|, clamped below to the
// smallest normal float16.
GPURAND_FN uint32_t get_half_binade(float x) {
  return max(bit_cast<int32_t>(x) & 0x7f800000, 113 << 23);
}

// Returns the float16 with the sign of `x` and a magnitude of `ulp_count` ULPs of `binade`.
GPURAND_FN Half make_half(float x, uint32_t binade, uint32_t ulp_count) {
  const uint32_t sign_bit = bit_cast<uint32_t>(x) >> 16 & 0x8000;
  return static_cast<Half>(sign_bit | ((binade >> 13) - (113 << 10) + ulp_count));
}
#endif

// Rounds `x`, which must not be NaN, to the nearest T, with ties to even.
template <class T>
GPURAND_FN T round_to(Real<T> x) {
  if constexpr (std::is_same_v<T, BFloat16>) {
#ifdef GPURAND_PTX
    return T{__bfloat16_as_ushort(__float2bfloat16_rn(x))};
#else
    const auto bits = bit_cast<uint32_t>(x);
    return static_cast<T>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
  } else if constexpr (std::is_same_v<T, Half>) {
#ifdef GPURAND_PTX
    return T{__half_as_ushort(__float2half_rn(x))};
#else
    // Adding a power of two whose ULP equals that of the result makes the addition round it.
    const auto magnitude = bit_cast<float>(min(bit_cast<int32_t>(x) & INT32_MAX, 143 << 23));
    const uint32_t binade = get_half_binade(magnitude);
    const uint32_t rounding_constant = binade + (13 << 23);
    return make_half(
        x, binade,
        bit_cast<uint32_t>(magnitude + bit_cast<float>(rounding_constant)) - rounding_constant);
#endif
  } else {
    return x;
  }
}

// Returns the NaN that every op outputs, because the default NaN differs between processors.
template <class T>
GPURAND_FN T get_canonical_nan() {
  return bit_cast<T>(static_cast<Bits<T>>(static_cast<Bits<T>>(-1) >> 1));
}

// Like round_to, but converts NaN to the canonical NaN.
template <class T>
GPURAND_FN T round_result_to(Real<T> x) {
#ifdef GPURAND_PTX
  if constexpr (sizeof(T) < 8) return round_to<T>(x);  // the hardware's NaN is canonical
#endif
  return x == x ? round_to<T>(x) : get_canonical_nan<T>();  // NOLINT(misc-redundant-expression)
}

// Returns the next value toward minus infinity. Supports every finite `value` except +0.
template <class T>
GPURAND_FN T step_down(T value) {
  const auto bits = bit_cast<std::make_signed_t<Bits<T>>>(value);
  return bit_cast<T>(static_cast<Bits<T>>(bits - (bits >> (8 * sizeof(T) - 1) | 1)));
}

// Returns step_down(x) if the sign bit of `test` is set, and otherwise `x`.
template <class R>
GPURAND_FN R step_down_if_signed(R x, R test) {
  const bool sign_bit = bit_cast<std::make_signed_t<Bits<R>>>(test) < 0;
#ifdef GPURAND_PTX
  // Subtracting the smallest subnormal, rounding down, avoids the integer unit that Philox
  // saturates.
  if constexpr (sizeof(R) == 8) {
    return sign_bit ? __dadd_rd(x, -0x1p-1074) : x;
  } else {
    return sign_bit ? __fadd_rd(x, -0x1p-149f) : x;
  }
#else
  return sign_bit ? step_down(x) : x;
#endif
}

// Like step_down, but also supports +0.
template <class T>
T get_previous_value(T value) {
  return step_down(widen(value) == 0 ? round_to<T>(-0.0f) : value);
}

// Rounds `x` toward minus infinity to the 16-bit type T, whose range must contain `x`.
template <class T>
GPURAND_FN T round_down_to(float x) {
#ifdef GPURAND_PTX
  if constexpr (std::is_same_v<T, Half>) {
    return T{__half_as_ushort(__float2half_rd(x))};
  } else {
    return T{__bfloat16_as_ushort(__float2bfloat16_rd(x))};
  }
#else
  if constexpr (std::is_same_v<T, Half>) {
    const uint32_t binade = get_half_binade(x);
    const float ulp_count = std::floor(x * bit_cast<float>((264u << 23) - binade));
    return make_half(x, binade, static_cast<int32_t>(std::fabs(ulp_count)));
  } else {
    const auto bits = bit_cast<int32_t>(x);
    return static_cast<T>((bits + (bits >> 31 & 0xffff)) >> 16);
  }
#endif
}

// Rounds the parameter `x` to T. As in torch, conversion to a 16-bit type goes through float.
template <class T>
T from_double(double x) {
  return round_to<T>(static_cast<Real<T>>(x));
}

template <class T>
double get_max_finite() {
  return widen(step_down(round_to<T>(INFINITY)));
}

// Rounds `n` to the nearest double.
GPURAND_FN double to_double(uint64_t n) {
#ifdef GPURAND_PTX
  return __ull2double_rn(n);
#else
  // Converts each half separately, because AVX2 converts only 32-bit integers.
  const double high = bit_cast<double>(n >> 32 | 0x4530000000000000) - 0x1.00000001p84;
  return high + bit_cast<double>((n & 0xffffffff) | 0x4330000000000000);
#endif
}

// Returns n / 2^24 for float, or n / 2^53 for double. The result must be less than 1.
template <class R>
GPURAND_FN R to_fraction(Bits<R> n) {
#ifdef GPURAND_PTX
  // The bits of `n` encode n times the smallest subnormal. GPUs process subnormals at full speed.
  return bit_cast<R>(n) * static_cast<R>(sizeof(R) == 8 ? 0x1p1021 : 0x1p125);
#else
  if constexpr (sizeof(R) == 8) return to_double(n) * 0x1p-53;
  return static_cast<R>(static_cast<int32_t>(n)) * 0x1p-24f;
#endif
}

}  // namespace gpurand
