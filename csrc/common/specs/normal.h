// Validates the parameters of normal_, and constructs the portable or ATen sampler.
#pragma once

#include <numbers>

#include "common/compat/aten/normal.h"
#include "common/dtype.h"
#include "gpurand/distributions/normal.h"

namespace gpurand {

struct NormalSpec {
  double mean, stddev;

  void check(Dtype dtype) const {
    require_float_or_complex(dtype);
    require_representable("mean", mean, dtype);
    require_scale("std", stddev, dtype);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) {
      run(InverseCdf<StandardNormal, T>(mean, get_component_stddev(dtype)));
    });
  }

  void visit_aten_gpu_sampler(Dtype dtype, Vendor /*vendor*/, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) {
      run(AtenCudaNormal<T>{static_cast<Real<T>>(mean),
                            static_cast<Real<T>>(get_component_stddev(dtype))});
    });
  }

  // Requires a contiguous tensor of at least AtenCpuNormal::kGroupSize elements.
  void visit_aten_avx2_sampler(Dtype dtype, const auto& run) const {
    visit_up_to_float32(dtype, [&]<class T>(T) {
      run(AtenCpuNormal<T>{static_cast<float>(mean), static_cast<float>(stddev)});
    });
  }

 private:
  // As in torch, each component of a complex value has half of the variance.
  double get_component_stddev(Dtype dtype) const {
    return dtype.complex ? stddev / std::numbers::sqrt2 : stddev;
  }
};

}  // namespace gpurand
