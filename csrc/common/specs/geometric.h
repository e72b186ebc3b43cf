// Validates the parameters of geometric_, and constructs the sampler for a scalar or tensor p.
#pragma once

#include <cmath>
#include <span>

#include "common/parameter_checks.h"
#include "gpurand/distributions/geometric.h"

namespace gpurand {

struct GeometricSpec {
  ScalarOrTensor p;

  void check(Dtype dtype) const {
    require_count_output_dtype(dtype);
    require_real_float(p.dtype, "p");
  }

  static void check_values(Dtype dtype, std::span<const ParameterBounds> inputs) {
    inputs[0].require_in(get_probability_range(dtype), dtype.name);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    const auto run_with_type = [&]<class T>(T) {
      p.scalar ? run(PortableGeometric<T>(*p.scalar, get_max_count(dtype)))
               : run(GeometricFactory<T>{get_probability_range(dtype), get_max_count(dtype)});
    };
    dtype.is_float() ? visit_float(dtype, run_with_type)
                     : visit_unsigned_type(dtype, run_with_type);
  }

 private:
  // The accepted values of p. For an integer dtype, fewer than one value in 2^40 exceeds the
  // dtype's maximum, to which it is clamped.
  static ValueRange<> get_probability_range(Dtype dtype) {
    if (dtype.is_float()) return {1e-300, 1};
    return {-std::expm1(-28 / min(get_max_count(dtype), kMaxCount)), 1};
  }
};

}  // namespace gpurand
