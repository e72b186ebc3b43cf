// Maps each distribution to ATen's in-place op, and clamps that op's values to the support.
#include "extension/aten_compat/aten_fallback.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/threshold.h>
#include <ATen/ops/view_as_real.h>

#include "extension/runtime/override_state.h"

namespace gpurand::ops {
namespace {

void call_aten(const UniformSpec& spec, const FillRequest& request) {
  request.t.uniform_(spec.low, spec.high, request.generator);
}

void call_aten(const BernoulliSpec& spec, const FillRequest& request) {
  request.t.bernoulli_(spec.p, request.generator);
}

void call_aten(const TensorBernoulliSpec& /*spec*/, const FillRequest& request) {
  request.t.bernoulli_(request.inputs[0].tensor, request.generator);
}

void call_aten(const NormalSpec& spec, const FillRequest& request) {
  request.t.normal_(spec.mean, spec.stddev, request.generator);
}

void call_aten(const ExponentialSpec& spec, const FillRequest& request) {
  request.t.exponential_(spec.rate, request.generator);
}

void clamp_values(const UniformSpec& spec, const at::Tensor& t) {
  at::Tensor real_view = t.is_complex() ? at::view_as_real(t) : t;
  const auto round_to_dtype = [&](double bound) {
    return visit_float(get_dtype(t),
                       [&]<class T>(T) -> double { return widen(from_double<T>(bound)); });
  };
  // Replaces values >= high with low, without allocating a mask.
  at::threshold_(real_view.neg_(), -round_to_dtype(spec.high), -round_to_dtype(spec.low)).neg_();
}

void clamp_values(const BernoulliSpec& spec, const at::Tensor& t) {
  if (spec.p == 1) t.fill_(1);
}

void clamp_values(const ExponentialSpec& /*spec*/, const at::Tensor& t) {
  t.clamp_min_(visit_float(get_dtype(t), []<class T>(T) { return kMinPositive<T>; }));
}

void clamp_values(const auto& /*spec*/, const at::Tensor& /*t*/) {}

}  // namespace

void clamp_to_support(const FillRequest& request) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  std::visit([&](const auto& spec) { clamp_values(spec, request.t); }, request.distribution);
}

void fill_with_aten(const FillRequest& request) {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const ScopedAssignment bypass(thread_bypasses_overrides, true);
  visit_aten_equivalent(request.distribution, [&](const auto& spec) { call_aten(spec, request); });
  clamp_to_support(request);
}

}  // namespace gpurand::ops
