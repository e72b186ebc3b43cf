// Validates the parameters of add_noise_, copy_stochastic_, add_stochastic_ and dropout, and
// constructs their sampler factories.
#pragma once

#include <string_view>

#include "common/parameter_checks.h"
#include "gpurand/distributions/normal.h"
#include "gpurand/distributions/uniform.h"
#include "gpurand/fused/add_noise.h"
#include "gpurand/fused/dropout.h"
#include "gpurand/fused/stochastic_rounding.h"

namespace gpurand {

struct AddNoiseSpec {
  ScalarOrTensor alpha;
  std::string_view noise;

  void check(Dtype dtype) const {
    require_real_float(dtype);
    require_alpha(alpha, dtype);
    require(noise == "normal" || noise == "uniform" || noise == "rademacher",
            "noise must be 'normal', 'uniform' or 'rademacher', but is '", noise, "'");
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) {
      using R = Real<T>;
      const auto run_with_noise = [&]<class Noise>(const Noise& noise_sampler) {
        run(AddNoiseFunctor<T, Noise>{noise_sampler});
      };
      if (noise == "normal") return run_with_noise(InverseCdf<StandardNormal, R>(0, 1));
      noise == "uniform" ? run_with_noise(PortableUniform<R>(-1, 1))
                         : run_with_noise(Rademacher<R>{});
    });
  }
};

inline void require_reduced_precision(Dtype dtype) {
  const bool is_float8 = dtype.kind == Dtype::kFloat8E4M3 || dtype.kind == Dtype::kFloat8E5M2;
  require(is_float8 || (dtype.is_float() && dtype.bytes == 2 && !dtype.complex),
          "t must be bfloat16, float16, float8_e4m3fn or float8_e5m2, but is ", dtype.name);
}

// Calls visit(T{}, overflow), where T is the 8-bit or 16-bit type of `dtype`, and `overflow` is the
// format's overflow threshold, or NaN if the dtype saturates.
void visit_reduced_precision(Dtype dtype, const auto& visit) {
  const auto visit_type = [&]<class T>(T type) {
    visit(type, dtype.saturates ? NAN : kFloatFormat<T>.overflow_threshold);
  };
  if (dtype.kind == Dtype::kFloat8E4M3) return visit_type(Float8E4M3{});
  if (dtype.kind == Dtype::kFloat8E5M2) return visit_type(Float8E5M2{});
  dtype.kind == Dtype::kBFloat ? visit_type(BFloat16{}) : visit_type(Half{});
}

struct CopyStochasticSpec {
  Dtype source;

  void check(Dtype dtype) const {
    require_reduced_precision(dtype);
    require(source.is_float() && !source.complex && source.bytes > dtype.bytes,
            "source must be a wider float than t, which is ", dtype.name, ", but is ", source.name);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_reduced_precision(dtype, [&]<class T>(T, float overflow) {
      source.bytes == 8 ? run(CopyStochasticFunctor<T, double>{overflow})
                        : run(CopyStochasticFunctor<T, float>{overflow});
    });
  }
};

struct AddStochasticSpec {
  Dtype other;
  ScalarOrTensor alpha;

  void check(Dtype dtype) const {
    require_reduced_precision(dtype);
    require_real_float(other, "other");
    require_alpha(alpha, dtype);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_reduced_precision(
        dtype, [&]<class T>(T, float overflow) { run(AddStochasticFunctor<T>{overflow}); });
  }
};

struct DropoutSpec {
  double p;
  bool training;

  // Whether the call returns x unchanged. It then accepts any dtype and ignores its keywords.
  bool is_identity() const { return p == 0 || (!training && 0 <= p && p <= 1); }

  void check(Dtype dtype) const {
    require_real_float(dtype, "x");
    require_probability(p);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_float(dtype, [&]<class T>(T) {
      run(DropoutFunctor<T>{{1 - p, 1}, static_cast<Real<T>>(p == 1 ? 0 : 1 / (1 - p))});
    });
  }
};

}  // namespace gpurand
