// The transform that converts a normal variate to a log-normal one.
#pragma once

#include "gpurand/detail/math/exp.h"

namespace gpurand {

// Computes 2^x, clamped to at least the smallest positive T. `x` is the normal variate times
// log2(e).
template <class T>
struct ClampedExp2 {
  GPURAND_FN T operator()(Real<T> x) const {
    return round_to<T>(max(PowerOfTwo(x).multiply_by(1), Real<T>(kMinPositive<T>)));
  }
};

}  // namespace gpurand
