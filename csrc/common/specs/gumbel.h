// Validates the parameters of gumbel_, and constructs the inverse-CDF sampler.
#pragma once

#include "common/dtype.h"
#include "gpurand/distributions/gumbel.h"

namespace gpurand {

struct GumbelSpec {
  double loc, scale;

  void check(Dtype dtype) const {
    require_real_float(dtype);
    require_representable("loc", loc, dtype);
    require_scale("scale", scale, dtype);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) { run(InverseCdf<StandardGumbel, T>(loc, scale)); });
  }
};

}  // namespace gpurand
