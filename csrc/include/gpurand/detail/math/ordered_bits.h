// An order-preserving mapping from floats to unsigned integers, and binary search over it.
#pragma once

#include "gpurand/detail/math/float_conversion.h"

namespace gpurand {

template <class R>
constexpr Bits<R> kSignBit = Bits<R>{1} << (8 * sizeof(R) - 1);

// Maps +0 and -0 to the same integer.
template <class R>
GPURAND_FN Bits<R> to_ordered_bits(R x) {
  const auto bits = bit_cast<Bits<R>>(x + R{0});
  return bits & kSignBit<R> ? ~bits : bits | kSignBit<R>;
}

template <class R>
GPURAND_FN R from_ordered_bits(Bits<R> ordered_bits) {
  return bit_cast<R>(ordered_bits & kSignBit<R> ? ordered_bits ^ kSignBit<R> : ~ordered_bits);
}

template <class R>
GPURAND_FN R get_next_value(R x) {
  return from_ordered_bits<R>(to_ordered_bits(x) + 1);
}

// Returns the largest value that satisfies `predicate`, or NaN if there is none. `predicate` must
// be true up to a threshold and false above it. Only the high `bit_count` ordered bits are
// searched.
template <class R, class Predicate>
GPURAND_FN R find_largest_satisfying(const Predicate& predicate, int bit_count = 8 * sizeof(R)) {
  Bits<R> ordered_bits = 0;
  GPURAND_NO_UNROLL
  for (Bits<R> step = kSignBit<R>; bit_count > 0; --bit_count, step >>= 1)
    ordered_bits |= predicate(from_ordered_bits<R>(ordered_bits | step)) ? step : 0;
  return from_ordered_bits<R>(ordered_bits);
}

}  // namespace gpurand
