// Validates the parameters of trunc_normal_, and constructs the inverse-CDF sampler.
#pragma once

#include <optional>

#include "common/dtype.h"
#include "gpurand/distributions/trunc_normal.h"

namespace gpurand {

struct TruncNormalSpec {
  double mean, stddev, a, b;

  // A missing bound is infinite.
  TruncNormalSpec(double mean, double stddev, std::optional<double> a, std::optional<double> b)
      : mean(mean), stddev(stddev), a(a.value_or(-INFINITY)), b(b.value_or(INFINITY)) {}

  void check(Dtype dtype) const {
    require_real_float(dtype);
    require_representable("mean", mean, dtype);
    require_representable("std", stddev, dtype);
    require(stddev > 0, "std must be above zero, but is ", stddev);
    require(a <= b, "a must not exceed b, and neither may be NaN, but a=", a, " and b=", b);
    // Only a bound that separates the interval from the mean must be finite.
    if (a > mean) require_representable("a", a, dtype);
    if (b < mean) require_representable("b", b, dtype);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) { run(PortableTruncNormal<T>(mean, stddev, a, b)); });
  }
};

}  // namespace gpurand
