// Validates the parameters of log_normal_, and constructs the normal sampler followed by exp2.
#pragma once

#include <cmath>

#include "common/dtype.h"
#include "gpurand/detail/transformed_sampler.h"
#include "gpurand/distributions/log_normal.h"
#include "gpurand/distributions/normal.h"

namespace gpurand {

struct LogNormalSpec {
  double mean, stddev;

  void check(Dtype dtype) const {
    require_real_float(dtype);
    require(std::fabs(mean) <= 1e30, "mean must be within +-1e30, but is ", mean);
    require(0 <= stddev && stddev <= 1e30, "std must be in [0, 1e30], but is ", stddev);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) {
      const InverseCdf<StandardNormal, Real<T>> exponent(mean * kLog2E<double>,
                                                         stddev * kLog2E<double>);
      run(transform_sampler(exponent, ClampedExp2<T>{}));
    });
  }
};

}  // namespace gpurand
