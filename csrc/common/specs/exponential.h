// Validates the parameters of exponential_, and constructs the portable or ATen sampler.
#pragma once

#include <cmath>

#include "common/compat/aten/exponential.h"
#include "common/dtype.h"
#include "gpurand/distributions/exponential.h"

namespace gpurand {

struct ExponentialSpec {
  double rate;
  AtenExponentialFormula aten_formula = AtenExponentialFormula::kLogOfUniform;

  void check(Dtype dtype) const {
    require_real_float(dtype);
    require(rate > 0 && std::isfinite(rate), "lambd must be finite and above zero, but is ", rate);
    require_representable("1 / lambd", 1 / rate, dtype);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) { run(InverseCdf<StandardExponential, T>(0, 1 / rate)); });
  }

  void visit_aten_gpu_sampler(Dtype dtype, Vendor /*vendor*/, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) {
      const Real<T> scale = 1 / static_cast<Real<T>>(rate);
      if constexpr (sizeof(T) < 8) {
        if (aten_formula == AtenExponentialFormula::kLogOfComplement)
          return run(AtenCudaComplementExponential<T>{scale});
      }
      run(AtenCudaExponential<T>{-scale});
    });
  }

  void visit_aten_avx2_sampler(Dtype dtype, const auto& run) const {
    visit_up_to_float32(dtype, [&]<class T>(T) { run(AtenCpuExponential<T>{-1 / rate}); });
  }
};

}  // namespace gpurand
