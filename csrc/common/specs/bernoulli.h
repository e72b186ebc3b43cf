// Validates the parameters of bernoulli_, and constructs the portable or ATen sampler for a scalar
// or tensor p.
#pragma once

#include <span>

#include "common/compat/aten/bernoulli.h"
#include "common/compat/aten/uniform_conversion.h"
#include "common/parameter_checks.h"

namespace gpurand {

struct BernoulliSpec {
  double p;

  void check(Dtype dtype) const {
    require(
        (dtype.kind == Dtype::kBool || dtype.is_integer() || dtype.is_float()) && !dtype.complex,
        "t must be bool, an integer type, float16, bfloat16, float32 or float64, but is ",
        dtype.name);
    require_probability(p);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_bits_of_one(dtype, [&](auto one) { run(PortableBernoulli(p, one)); });
  }

  void visit_aten_gpu_sampler(Dtype dtype, Vendor vendor, const auto& run) const {
    if (dtype.is_float() && dtype.bytes == 8) {
      run(AtenBernoulli(GpuUniformConverter<double>(vendor), p, bit_cast<uint64_t>(1.0)));
    } else {
      visit_bits_of_one(dtype, [&]<class T>(T one) {
        run(AtenBernoulli(GpuUniformConverter<float>(vendor), p, one));
      });
    }
  }

  template <bool kFused, class Run>
  void visit_aten_cpu_sampler(Dtype dtype, const Run& run) const {
    visit_bits_of_one(
        dtype, [&]<class T>(T one) { run(AtenBernoulli(CpuUniformConverter<double>{}, p, one)); });
  }
};

struct TensorBernoulliSpec {
  Dtype p;

  void check(Dtype dtype) const {
    BernoulliSpec{0}.check(dtype);
    require_real_float(p, "p");
  }

  static void check_values(Dtype /*dtype*/, std::span<const ParameterBounds> inputs) {
    inputs[0].require_in({0, 1});
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_output_and_input_types(
        dtype, [&]<class T, class R>(T one, R) { run(PortableTensorBernoulli<T, R>{{}, one}); });
  }

  void visit_aten_gpu_sampler(Dtype dtype, Vendor vendor, const auto& run) const {
    using Converter = GpuUniformConverter<float>;
    if (dtype.is_float() && dtype.bytes == 8) {
      return run(AtenTensorBernoulli<uint64_t, double, Converter, true>{
          {}, Converter(vendor), bit_cast<uint64_t>(1.0)});
    }
    visit_bits_of_one(dtype, [&]<class T>(T one) {
      run(AtenTensorBernoulli<T, float, Converter, true>{{}, Converter(vendor), one});
    });
  }

  template <bool kFused, class Run>
  void visit_aten_cpu_sampler(Dtype dtype, const Run& run) const {
    visit_output_and_input_types(dtype, [&]<class T, class R>(T one, R) {
      run(AtenTensorBernoulli<T, R, CpuUniformConverter<R>, false>{{}, {}, one});
    });
  }

 private:
  // Calls visit(one, R{}), where `one` is the bit pattern of 1 in `dtype` and R is the type in
  // which p is compared.
  void visit_output_and_input_types(Dtype dtype, const auto& visit) const {
    visit_bits_of_one(dtype,
                      [&](auto one) { p.bytes == 8 ? visit(one, double{}) : visit(one, float{}); });
  }
};

}  // namespace gpurand
