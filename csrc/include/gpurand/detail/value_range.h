// Closed intervals of valid parameter values, which samplers check on the device.
#pragma once

#include "gpurand/config.h"

namespace gpurand {

template <class R = double>
struct ValueRange {
  R min_value, max_value;

  GPURAND_FN bool contains(R x) const { return (min_value <= x) & (x <= max_value); }
};

// A double represents every integer up to this value exactly.
inline constexpr double kMaxCount = 0x1p53;

}  // namespace gpurand
