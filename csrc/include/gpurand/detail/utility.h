// Replacements for parts of the standard library that device code cannot call.
#pragma once

#include <cstdint>
#include <type_traits>

#include "gpurand/config.h"

namespace gpurand {

// Replaces std::array, whose member functions are host-only.
template <class T, int N>
struct Array {
  T elements[N];

  GPURAND_FN T& operator[](int i) { return elements[i]; }
  GPURAND_FN const T& operator[](int i) const { return elements[i]; }
};

template <int N>
using IntConstant = std::integral_constant<int, N>;

// Calls visit(IntConstant<i>{}) for each i in [0, N), in increasing order.
template <int N, class Visitor>
GPURAND_FN void for_each_constant(const Visitor& visit) {
  if constexpr (N > 0) {
    for_each_constant<N - 1>(visit);
    visit(IntConstant<N - 1>{});
  }
}

template <class To, class From>
GPURAND_FN To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// Returns array[i] using selects. A run-time index would move `array` from GPU registers to local
// memory.
template <class T, int N>
GPURAND_FN T select_element(const Array<T, N>& array, int i) {
#ifdef __HIP_DEVICE_COMPILE__
  // Uses masks, because clang turns a select between loads into a load from a selected address.
  std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t> bits = 0;
  GPURAND_UNROLL
  for (int j = 0; j < N; ++j)
    bits |= bit_cast<decltype(bits)>(array[j]) & (j == i ? ~decltype(bits){0} : 0);
  return bit_cast<T>(bits);
#else
  T selected = array[0];
  GPURAND_UNROLL
  for (int j = 1; j < N; ++j) selected = j == i ? array[j] : selected;
  return selected;
#endif
}

template <class T>
GPURAND_FN T min(T a, T b) {
  return a < b ? a : b;
}

#ifdef GPURAND_PTX
// One instruction instead of two. The results match the templates, provided that `b` is not NaN and
// the arguments are not zeros of opposite signs.
GPURAND_FN float min(float a, float b) { return fminf(a, b); }
GPURAND_FN float max(float a, float b) { return fmaxf(a, b); }
#endif

template <class T>
GPURAND_FN T max(T a, T b) {
  return a > b ? a : b;
}

GPURAND_FN constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

}  // namespace gpurand
