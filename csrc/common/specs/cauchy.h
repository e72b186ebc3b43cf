// Validates the parameters of cauchy_, and constructs the inverse-CDF sampler, clamped to finite
// values.
#pragma once

#include "common/dtype.h"
#include "gpurand/detail/transformed_sampler.h"
#include "gpurand/distributions/cauchy.h"

namespace gpurand {

struct CauchySpec {
  double median, sigma;

  void check(Dtype dtype) const {
    require_real_float(dtype);
    require_representable("median", median, dtype);
    require_scale("sigma", sigma, dtype);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) {
      run(transform_sampler(InverseCdf<StandardCauchy, Real<T>>(median, sigma),
                            ClampToFinite<T>{}));
    });
  }
};

}  // namespace gpurand
