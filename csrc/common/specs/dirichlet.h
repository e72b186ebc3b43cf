// Validates the parameters of dirichlet_, and constructs the gamma sampler that precedes row
// normalization.
#pragma once

#include <span>

#include "common/specs/gamma.h"

namespace gpurand {

struct DirichletSpec {
  Dtype concentration;

  void check(Dtype dtype) const {
    require_real_float(dtype);
    require_parameter_dtype(concentration, "concentration");
  }

  static void check_values(Dtype /*dtype*/, std::span<const ParameterBounds> inputs) {
    require_gamma_parameters(inputs);
  }
  static void check_aten_values(std::span<const ParameterBounds> /*inputs*/) {}

  // Samples the gamma variates, which NormalizeRowsParams then normalizes. The sampler's second
  // input, the rate, must be 1.
  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    dtype.bytes == 8 ? run(GammaSampler<double>{{}, GammaOutput::kValueOrLog, -INFINITY})
                     : run(GammaSampler<float>{{}, GammaOutput::kValueOrLog, -INFINITY});
  }
};

}  // namespace gpurand
