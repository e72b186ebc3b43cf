// Validates the parameters of poisson_ and binomial_, and constructs the rejection samplers, with
// limits for the output dtype.
#pragma once

#include <cmath>
#include <span>

#include "common/parameter_checks.h"
#include "gpurand/distributions/binomial.h"
#include "gpurand/distributions/poisson.h"

namespace gpurand {

// The maximum mean for which a count overflows `dtype` with probability below 2^-64, by Bernstein's
// inequality.
inline double get_max_mean(Dtype dtype) {
  const double standard_deviation = std::sqrt(get_max_count(dtype) - 5) - 5;
  return min(std::floor(standard_deviation * standard_deviation), kMaxCount);
}

struct PoissonSpec {
  Dtype rate;

  void check(Dtype dtype) const {
    require_count_output_dtype(dtype);
    require_parameter_dtype(rate, "rate");
  }

  static void check_values(Dtype dtype, std::span<const ParameterBounds> inputs) {
    inputs[0].require_in({0, get_max_mean(dtype)}, dtype.name);
  }
  static void check_aten_values(std::span<const ParameterBounds> inputs) {
    inputs[0].require_in({0, INFINITY});
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    run(PoissonSampler{{0, get_max_mean(dtype)}});
  }
};

struct BinomialSpec {
  Dtype count, p;

  void check(Dtype dtype) const {
    require_count_output_dtype(dtype);
    require_parameter_dtype(count, "count");
    require_real_float(p, "p");
  }

  static void check_values(Dtype dtype, std::span<const ParameterBounds> inputs) {
    const ParameterBounds &counts = inputs[0], &probabilities = inputs[1];
    counts.require_in({0, kMaxCount});
    require(counts.are_integers, "count must be an integer, but has a fractional value (minimum ",
            counts.min_value, ", maximum ", counts.max_value, ")");
    probabilities.require_in({0, 1});
    require(make_factory(dtype).fits_dtype(counts.max_value, probabilities.max_value),
            "count must be at most ", get_max_count(dtype), ", or count * p at most ",
            get_max_mean(dtype), ", for ", dtype.name, ", but max(count)=", counts.max_value,
            " and max(count) * max(p)=", counts.max_value * probabilities.max_value);
  }
  static void check_aten_values(std::span<const ParameterBounds> /*inputs*/) {}

  void visit_portable_sampler(Dtype dtype, const auto& run) const { run(make_factory(dtype)); }

 private:
  static BinomialSampler make_factory(Dtype dtype) {
    return {get_max_count(dtype), get_max_mean(dtype)};
  }
};

}  // namespace gpurand
