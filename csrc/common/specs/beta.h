// Validates the parameters of beta_, and constructs the float32 or float64 rejection sampler.
#pragma once

#include <span>

#include "common/specs/gamma.h"
#include "gpurand/distributions/beta.h"

namespace gpurand {

struct BetaSpec {
  Dtype a, b;

  void check(Dtype dtype) const {
    require_real_float(dtype);
    require_parameter_dtype(a, "a");
    require_parameter_dtype(b, "b");
  }

  static void check_values(Dtype /*dtype*/, std::span<const ParameterBounds> inputs) {
    require_gamma_parameters(inputs);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    dtype.bytes == 8 ? run(BetaSampler<double>{}) : run(BetaSampler<float>{});
  }
};

}  // namespace gpurand
