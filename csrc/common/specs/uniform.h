// Validates the parameters of uniform_, and constructs the portable or ATen sampler.
#pragma once

#include <cmath>

#include "common/compat/aten/uniform.h"
#include "common/compat/aten/uniform_conversion.h"
#include "common/dtype.h"
#include "gpurand/distributions/uniform.h"

namespace gpurand {

struct UniformSpec {
  double low, high;

  void check(Dtype dtype) const {
    require_float_or_complex(dtype);
    require_representable("low", low, dtype);
    require_representable("high", high, dtype);
    require(low <= high, "low must not exceed high, but low=", low, " and high=", high);
    require_representable("high - low", high - low, dtype);
    visit_float(dtype, [&]<class T>(T) {
      require(std::isfinite(compute_rounded_range<T>()), "high - low overflows ", dtype.name,
              " once low=", low, " and high=", high, " are rounded to it");
    });
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) {
      run(PortableUniform<T>(from_double<T>(low), from_double<T>(high)));
    });
  }

  void visit_aten_gpu_sampler(Dtype dtype, Vendor vendor, const auto& run) const {
    visit_float(
        dtype, [&]<class T>(T) { run(make_gpu_sampler<T>(GpuUniformConverter<Real<T>>(vendor))); });
  }

  // The sampler of ATen's GPU kernel, with `converter` as its conversion from raw bits.
  template <class T, class Converter>
  AtenUniform<T, Converter, true> make_gpu_sampler(Converter converter) const {
    return {converter, compute_rounded_range<T>(), widen(from_double<T>(low)),
            from_double<T>(high)};
  }

  template <bool kFused, class Run>
  void visit_aten_cpu_sampler(Dtype dtype, const Run& run) const {
    visit_float(dtype, [&]<class T>(T) {
      using Sampler = AtenUniform<T, CpuUniformConverter<Real<T>>, kFused>;
      const auto real_low = static_cast<Real<T>>(low);
      run(Sampler({}, static_cast<Real<T>>(high) - real_low, real_low, from_double<T>(high)));
    });
  }

  // high - low, with both bounds and the difference rounded to T.
  template <class T>
  Real<T> compute_rounded_range() const {
    return widen(round_to<T>(widen(from_double<T>(high)) - widen(from_double<T>(low))));
  }
};

}  // namespace gpurand
