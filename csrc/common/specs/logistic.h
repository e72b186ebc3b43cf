// Validates the parameters of logistic_, and constructs the inverse-CDF sampler.
#pragma once

#include <numbers>
#include <optional>

#include "common/dtype.h"
#include "gpurand/distributions/logistic.h"

namespace gpurand {

struct LogisticSpec {
  double mean;
  std::optional<double> stddev, scale;

  void check(Dtype dtype) const {
    require_real_float(dtype);
    require(!stddev || !scale, "specify std or scale, not both, but std=", stddev.value_or(0),
            " and scale=", scale.value_or(0));
    require_representable("mean", mean, dtype);
    require_scale(scale ? "scale" : "std", scale.value_or(stddev.value_or(1)), dtype);
  }

  // The scale parameter, derived from `stddev` (default 1) if `scale` is not set.
  double get_scale() const {
    return scale.value_or(stddev.value_or(1) * (std::numbers::sqrt3 / std::numbers::pi));
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype,
                [&]<class T>(T) { run(InverseCdf<StandardLogistic, T>(mean, get_scale())); });
  }
};

}  // namespace gpurand
