// Portable mode's kernels for ATen's ops with tensor parameters, RReLU and dropout.
#include "extension/overrides/portable_ops.h"

#include <ATen/Dispatch.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/ops/_assert_async.h>
#include <ATen/ops/_fused_dropout_ops.h>
#include <ATen/ops/_local_scalar_dense.h>
#include <ATen/ops/_sample_dirichlet_ops.h>
#include <ATen/ops/_standard_gamma_ops.h>
#include <ATen/ops/binomial_ops.h>
#include <ATen/ops/full_like.h>
#include <ATen/ops/native_dropout_ops.h>
#include <ATen/ops/normal_ops.h>
#include <ATen/ops/poisson_ops.h>
#include <ATen/ops/rrelu_with_noise_ops.h>

#include "extension/ops/dropout.h"
#include "extension/overrides/device_override.h"
#include "extension/overrides/portable_fills.h"
#include "extension/overrides/portable_utils.h"

namespace gpurand::ops {
namespace {

// Normal with a tensor as its mean, its standard deviation, or both

void check_standard_deviations(const Tensor& stddev) {
  require_aten_rule(!stddev.is_complex());
  if (stddev.numel() == 0 || !has_data(stddev)) return;
  constexpr const char* kAtenMessage = "normal expects all elements of std >= 0.0";
  const Tensor is_valid = stddev.min().ge(0);
  if (stddev.is_cpu() || is_subclass(stddev)) {
    require(at::_local_scalar_dense(is_valid).toBool(), kAtenMessage);
  } else {
    at::_assert_async(is_valid, kAtenMessage);
  }
}

Tensor sample_normal(const Tensor& mean, double stddev, Generator generator) {
  Tensor noise = allocate_like(mean);
  return fill_with_scalars<NormalSpec, &OpHandles::normal, double, double>(noise, 0, stddev,
                                                                           std::move(generator))
      .add_(mean);
}

Tensor sample_normal(double mean, const Tensor& stddev, Generator generator) {
  check_standard_deviations(stddev);
  return get_op_handles()
      .normal({allocate_like(stddev), 0.0, 1.0, generator})
      .mul_(stddev)
      .add_(mean);
}

Tensor sample_normal(const Tensor& mean, const Tensor& stddev, Generator generator) {
  check_standard_deviations(stddev);
  c10::promoteTypes(mean.scalar_type(), stddev.scalar_type());  // throws before a key is drawn
  require_aten_rule(stddev.device() == mean.device() || (stddev.is_cpu() && stddev.dim() == 0));
  return get_op_handles()
      .normal({allocate_broadcast(mean, stddev), 0.0, 1.0, generator})
      .mul_(stddev)
      .add_(mean);
}

Tensor sample_extended_normal(const Tensor& mean, double stddev, Generator generator) {
  Tensor noise = allocate_like(mean);
  return fill_extended_normal(noise, 0, stddev, std::move(generator)).add_(mean);
}

// With `out`, ATen also accepts tensors of integers.
double convert_to_float(double scalar, const Tensor& /*out*/) { return scalar; }
Tensor convert_to_float(const Tensor& t, const Tensor& out) {
  return c10::isIntegralType(t.scalar_type(), /*includeBool=*/true) ? t.to(out.scalar_type()) : t;
}

template <class Mean, class Stddev, Tensor (*kSample)(Mean, Stddev, Generator) = sample_normal>
Tensor& sample_normal_out(Mean mean, Stddev stddev, Generator generator, Tensor& out) {
  require_aten_rule(!c10::isIntegralType(out.scalar_type(), /*includeBool=*/true));
  return write_to_out(out, [&] {
    return kSample(convert_to_float(mean, out), convert_to_float(stddev, out), generator);
  });
}

// Other distributions with tensor parameters

Tensor sample_multinomial(const Tensor& weights, c10::SymInt sample_count, bool replacement,
                          Generator generator) {
  require_aten_rule(weights.dim() <= 2);
  return get_op_handles().multinomial({weights, sample_count, replacement, generator});
}

Tensor& sample_multinomial_out(const Tensor& weights, c10::SymInt sample_count, bool replacement,
                               Generator generator, Tensor& out) {
  require_aten_rule(out.scalar_type() == at::kLong);
  return write_to_out(
      out, [&] { return sample_multinomial(weights, sample_count, replacement, generator); });
}

Tensor sample_poisson(const Tensor& rate, Generator generator) {
  return get_op_handles().poisson({allocate_float_like(rate), rate, generator});
}

Tensor sample_binomial(const Tensor& count, const Tensor& p, Generator generator) {
  require_aten_rule(count.is_floating_point());
  return get_op_handles().binomial({allocate_broadcast(count, p), count, p, generator});
}

Tensor sample_gamma(const Tensor& concentration, Generator generator) {
  return get_op_handles().gamma(
      {allocate_like(concentration), concentration, /*rate=*/1, /*log=*/false, generator});
}

// Like ATen's, the values avoid the simplex's boundary, where the log-density is not finite.
Tensor sample_dirichlet(const Tensor& concentration, Generator generator) {
  const Tensor rows = concentration.dim() == 0 ? concentration.unsqueeze(0) : concentration;
  Tensor values = get_op_handles().dirichlet({allocate_float_like(rows), rows, generator});
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, values.scalar_type(), "dirichlet", [&] {
    using Limits = std::numeric_limits<scalar_t>;
    values.clamp_(static_cast<double>(Limits::min()),
                  1 - static_cast<double>(Limits::epsilon()) / 2);
  });
  return concentration.dim() == 0 ? values.squeeze(0) : values;
}

// RReLU

template <class Self, class... Out>
bool is_rrelu_training(Self /*self*/, Tensor& /*noise*/, const at::Scalar& /*lower*/,
                       const at::Scalar& /*upper*/, bool training, Generator /*generator*/,
                       Out... /*out*/) {
  return training;
}

// Writes each element's slope to `noise`.
Tensor& sample_rrelu_slopes(const Tensor& self, Tensor& noise, const at::Scalar& lower,
                            const at::Scalar& upper, Generator generator) {
  require_aten_rule(get_dtype(self).is_float() && !self.is_complex() &&
                    noise.sizes() == self.sizes() && noise.dtype() == self.dtype() &&
                    noise.device() == self.device());
  const double from = lower.toDouble(), to = upper.toDouble();
  require_aten_rule(from <= to);
  const double limit =
      visit_float(get_dtype(noise), []<class T>(T) { return get_max_finite<T>(); });
  const auto fill_slopes = std::max({-from, to, to - from}) <= limit / 2
                               ? fill_with_scalars<UniformSpec, &OpHandles::uniform, double, double>
                               : fill_extended_uniform;
  return fill_slopes(noise, from, to, std::move(generator)).masked_fill_(self.gt(0), 1);
}

Tensor apply_rrelu(const Tensor& self, Tensor& noise, const at::Scalar& lower,
                   const at::Scalar& upper, bool /*training*/, Generator generator) {
  return self.mul(sample_rrelu_slopes(self, noise, lower, upper, std::move(generator)));
}

Tensor& apply_rrelu_in_place(Tensor& self, Tensor& noise, const at::Scalar& lower,
                             const at::Scalar& upper, bool /*training*/, Generator generator) {
  at::assert_no_internal_overlap(self);
  return self.mul_(sample_rrelu_slopes(self, noise, lower, upper, std::move(generator)));
}

Tensor& apply_rrelu_out(const Tensor& self, Tensor& noise, const at::Scalar& lower,
                        const at::Scalar& upper, bool training, Generator generator, Tensor& out) {
  return write_to_out(out,
                      [&] { return apply_rrelu(self, noise, lower, upper, training, generator); });
}

// Dropout that returns its mask

std::tuple<Tensor, Tensor> apply_dropout_with_mask(const Tensor& x, double p,
                                                   const Generator& generator) {
  // ATen checks only 1 - p, which is 1 for a tiny negative p too.
  if ((p <= 0 && 1 - p == 1) || p == 1) return {x.mul(1 - p), at::full_like(x, 1 - p, at::kBool)};
  return compute_dropout_and_mask(x, p, generator);
}

std::tuple<Tensor, Tensor> apply_native_dropout(const Tensor& x, double p,
                                                std::optional<bool> /*train*/) {
  return apply_dropout_with_mask(x, p, {});
}

// ATen's CPU kernel samples the mask of a complex tensor from bernoulli_, which is portable too.
bool needs_dropout_override(const Tensor& x, double /*p*/, std::optional<bool> train) {
  return train.value_or(true) && !(x.is_cpu() && (x.is_complex() || x.numel() == 0));
}

std::tuple<Tensor, Tensor> apply_fused_dropout(const Tensor& x, double keep_probability,
                                               Generator generator) {
  const auto [result, mask] = apply_dropout_with_mask(x, 1 - keep_probability, generator);
  return {result, mask.to(at::kByte)};
}

}  // namespace

void register_portable_ops(torch::Library& library, std::vector<std::string>& op_names) {
  register_portable_fills(library, op_names);
  const auto add = [&]<class Op>(const DeviceOverride<Op>& kernels) {
    op_names.push_back(kernels.register_kernel(library));
  };
  add(DeviceOverride<aten::normal_Tensor_float>{sample_normal, sample_extended_normal});
  add(DeviceOverride<aten::normal_float_Tensor>{sample_normal});
  add(DeviceOverride<aten::normal_Tensor_Tensor>{sample_normal});
  add(DeviceOverride<aten::normal_Tensor_float_out>{
      sample_normal_out<const Tensor&, double>,
      sample_normal_out<const Tensor&, double, sample_extended_normal>});
  add(DeviceOverride<aten::normal_float_Tensor_out>{sample_normal_out<double, const Tensor&>});
  add(DeviceOverride<aten::normal_Tensor_Tensor_out>{
      sample_normal_out<const Tensor&, const Tensor&>});
  add(DeviceOverride<aten::multinomial>{sample_multinomial});
  add(DeviceOverride<aten::multinomial_out>{sample_multinomial_out});
  add(DeviceOverride<aten::poisson>{sample_poisson});
  add(DeviceOverride<aten::binomial>{sample_binomial});
  add(DeviceOverride<aten::_standard_gamma>{sample_gamma});
  add(DeviceOverride<aten::_sample_dirichlet>{sample_dirichlet});
  add(DeviceOverride<aten::rrelu_with_noise>{.run_portable = apply_rrelu,
                                             .needs_override = is_rrelu_training});
  add(DeviceOverride<aten::rrelu_with_noise_>{.run_portable = apply_rrelu_in_place,
                                              .needs_override = is_rrelu_training});
  add(DeviceOverride<aten::rrelu_with_noise_out>{.run_portable = apply_rrelu_out,
                                                 .needs_override = is_rrelu_training});
  add(DeviceOverride<aten::native_dropout>{.run_portable = apply_native_dropout,
                                           .needs_override = needs_dropout_override});
  add(DeviceOverride<aten::_fused_dropout>{apply_fused_dropout});
}

}  // namespace gpurand::ops
