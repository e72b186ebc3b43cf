// Validates the parameters of gamma_, and constructs the rejection sampler for the value or its
// logarithm.
#pragma once

#include <span>

#include "common/parameter_checks.h"
#include "gpurand/distributions/gamma.h"

namespace gpurand {

inline void require_gamma_parameters(std::span<const ParameterBounds> inputs) {
  for (const ParameterBounds& input : inputs) input.require_in(kGammaRange<double>);
}

struct GammaSpec {
  Dtype concentration, rate;
  bool log;

  void check(Dtype dtype) const {
    require_real_float(dtype);
    require_parameter_dtype(concentration, "concentration");
    require_parameter_dtype(rate, "rate");
  }

  static void check_values(Dtype /*dtype*/, std::span<const ParameterBounds> inputs) {
    require_gamma_parameters(inputs);
  }
  static void check_aten_values(std::span<const ParameterBounds> /*inputs*/) {}

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) {
      const auto min_value = static_cast<Real<T>>(log ? -get_max_finite<T>() : kMinPositive<T>);
      run(GammaSampler<Real<T>>{{}, log ? GammaOutput::kLog : GammaOutput::kValue, min_value});
    });
  }
};

}  // namespace gpurand
