// The kernels that portable mode and accelerate() run for ATen's fills.
#include "extension/overrides/portable_fills.h"

#include <ATen/native/DistributionTemplates.h>
#include <ATen/native/TensorFactories.h>
#include <ATen/ops/randperm_ops.h>

#include "extension/overrides/accelerate.h"
#include "extension/overrides/device_override.h"
#include "extension/overrides/portable_utils.h"

namespace gpurand::ops {
namespace {

// Fills with scalar parameters

// For a distribution whose scale must be positive in ATen, and may be 0 in gpurand.
template <class D, OpHandle OpHandles::* kOp>
Tensor& fill_with_positive_scale(Tensor& self, double location, double scale, Generator generator) {
  require_aten_rule(scale > 0);
  return fill_with_scalars<D, kOp, double, double>(self, location, scale, std::move(generator));
}

template <class Op, class D, class... Parameters>
Tensor& accelerate_fill(c10::DispatchKeySet keys, Tensor& self, Parameters... parameters,
                        Generator generator) {
  run_accelerated_fill({self, D{parameters...}, generator},
                       [&] { Op::redispatch(keys, self, parameters..., generator); });
  return self;
}

// ATen accepts parameters that are infinite, NaN or beyond the dtype's range. The extended fills
// apply such parameters to standard values in float64, to match ATen's infinities and NaN.
Tensor sample_standard(const Tensor& self, const OpHandle& op, const Generator& generator) {
  return op({allocate_like(self, at::kDouble), 0.0, 1.0, generator});
}

Tensor get_real_view(const Tensor& t) { return t.is_complex() ? at::view_as_real(t) : t; }

Tensor& fill_extended_log_normal(Tensor& self, double mean, double stddev, Generator generator) {
  return self.copy_(
      sample_standard(self, get_op_handles().normal, generator).mul_(stddev).add_(mean).exp_());
}

Tensor& fill_extended_cauchy(Tensor& self, double median, double sigma, Generator generator) {
  return self.copy_(
      sample_standard(self, get_op_handles().cauchy, generator).mul_(sigma).add_(median));
}

Tensor& fill_extended_exponential(Tensor& self, double rate, Generator generator) {
  return self.copy_(get_op_handles()
                        .exponential({allocate_like(self, at::kDouble), 1.0, generator})
                        .mul_(1 / rate));
}

Tensor& fill_geometric(Tensor& self, double p, Generator generator) {
  require_aten_rule(p < 1);
  const ParameterBounds p_range{"p", p, p};
  // An error from a subclass's Python code would not be caught, so check before dispatching.
  GeometricSpec::check_values(get_dtype(self), {&p_range, 1});
  return write_in_place(self,
                        [&](const Tensor& t) { get_op_handles().geometric({t, p, generator}); });
}

// Counts saturate at the largest value of an integer dtype.
Tensor& fill_extended_geometric(Tensor& self, double p, Generator generator) {
  constexpr double kMinProbability = 1e-300, kMaxInt64AsDouble = 0x1p63 - 1024;
  const Tensor counts = get_op_handles().geometric(
      {allocate_like(self, at::kDouble), std::max(p, kMinProbability), generator});
  if (!self.is_floating_point())
    counts.clamp_max_(std::min(get_max_count(get_dtype(self)), kMaxInt64AsDouble));
  return self.copy_(counts);
}

// Bernoulli with a tensor p

Tensor& fill_tensor_bernoulli(Tensor& self, const Tensor& p, Generator generator) {
  return write_in_place(
      self, [&](const Tensor& t) { get_op_handles().tensor_bernoulli({t, p, generator}); });
}

Tensor& sample_bernoulli_out(const Tensor& p, Generator generator, Tensor& out) {
  at::native::resize_output(out, p.sizes());
  return fill_tensor_bernoulli(out, p, std::move(generator));
}

Tensor& accelerate_tensor_bernoulli(c10::DispatchKeySet keys, Tensor& self, const Tensor& p,
                                    Generator generator) {
  run_accelerated_fill({.t = self,
                        .distribution = TensorBernoulliSpec{get_dtype(p)},
                        .generator = generator,
                        .inputs = {{"p", p}}},
                       [&] { aten::bernoulli__Tensor::redispatch(keys, self, p, generator); });
  return self;
}

// Integers

// Calls write(integers) with `self`, or with an int64 temporary if `write` does not support its
// dtype.
Tensor& write_integers(Tensor& self, bool supports_dtype, const auto& write) {
  if (supports_dtype) return write_in_place(self, write);
  at::assert_no_internal_overlap(self);
  const Tensor integers = at::empty_like(self, at::kLong);
  write(integers);
  return self.copy_(integers);
}

Tensor& fill_random_range(Tensor& self, int64_t from, std::optional<int64_t> to,
                          Generator generator) {
  namespace templates = at::native::templates;
  require_aten_rule((!to || from < *to) && (self.element_size() > 1 || !self.is_floating_point()));
  if (self.is_floating_point() && (to || from != INT64_MIN)) {
    // ATen's update_from would not terminate, so its kernel cannot supply this error.
    TORCH_CHECK(from < INT64_MAX,
                "random_: from must be below 2^63 - 1 for a float tensor, but is ", from);
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, self.scalar_type(), "random_", [&] {
      // Each integer must still be within the bounds once it is rounded.
      from = templates::update_from<scalar_t>(from);
      const int64_t end = to ? templates::update_to<scalar_t>(*to)
                             : (int64_t{1} << std::numeric_limits<scalar_t>::digits) + 1;
      require(from < end, "from must be less than to once both are rounded to ",
              get_dtype(self).name, ", but they round to ", from, " and ", end);
      if (self.numel() > 0) templates::check_from_to_in_range(from, end - 1, self.dtype());
      to = end;
    });
  }
  const bool has_63_bits = !to && self.scalar_type() == at::kUInt64 && from == 0;
  const c10::IValue high = has_63_bits ? at::Scalar(uint64_t{1} << 63) : c10::IValue(to);
  return write_integers(self, !self.is_floating_point(), [&](const Tensor& integers) {
    get_op_handles().randint({integers, from, high, generator});
  });
}

Tensor& fill_random_below(Tensor& self, int64_t to, Generator generator) {
  return fill_random_range(self, 0, to, std::move(generator));
}

Tensor& fill_random(Tensor& self, Generator generator) {
  return fill_random_range(self, 0, {}, std::move(generator));
}

Tensor& sample_randperm_out(c10::SymInt length, Generator generator, Tensor& out) {
  const int64_t n = length.guard_int(__FILE__, __LINE__);
  require_aten_rule(n >= 0 && out.scalar_type() != at::kBool && !out.is_complex());
  at::native::check_supported_max_int_with_precision(n, out);
  out.resize_({n});
  return write_integers(
      out, out.scalar_type() == at::kLong || out.scalar_type() == at::kInt,
      [&](const Tensor& integers) { get_op_handles().randperm({integers, generator}); });
}

}  // namespace

Tensor& fill_extended_uniform(Tensor& self, double from, double to, Generator generator) {
  const Tensor real_view = get_real_view(self);
  real_view.copy_(
      sample_standard(real_view, get_op_handles().uniform, generator).mul_(to - from).add_(from));
  return self;
}

Tensor& fill_extended_normal(Tensor& self, double mean, double stddev, Generator generator) {
  const Tensor real_view = get_real_view(self);
  const double scale = self.is_complex() ? stddev / std::numbers::sqrt2 : stddev;
  real_view.copy_(
      sample_standard(real_view, get_op_handles().normal, generator).mul_(scale).add_(mean));
  return self;
}

void register_portable_fills(torch::Library& library, std::vector<std::string>& op_names) {
  const auto add = [&]<class Op>(const DeviceOverride<Op>& kernels) {
    op_names.push_back(kernels.register_kernel(library));
  };
  add(DeviceOverride<aten::uniform_>{
      .run_portable = fill_with_scalars<UniformSpec, &OpHandles::uniform, double, double>,
      .run_extended = fill_extended_uniform,
      .run_accelerated = accelerate_fill<aten::uniform_, UniformSpec, double, double>});
  add(DeviceOverride<aten::normal_>{
      .run_portable = fill_with_scalars<NormalSpec, &OpHandles::normal, double, double>,
      .run_extended = fill_extended_normal,
      .run_accelerated = accelerate_fill<aten::normal_, NormalSpec, double, double>});
  add(DeviceOverride<aten::exponential_>{
      .run_portable = fill_with_scalars<ExponentialSpec, &OpHandles::exponential, double>,
      .run_extended = fill_extended_exponential,
      .run_accelerated = accelerate_fill<aten::exponential_, ExponentialSpec, double>});
  add(DeviceOverride<aten::bernoulli__float>{
      .run_portable = fill_with_scalars<BernoulliSpec, &OpHandles::bernoulli, double>,
      .run_accelerated = accelerate_fill<aten::bernoulli__float, BernoulliSpec, double>});
  add(DeviceOverride<aten::bernoulli__Tensor>{.run_portable = fill_tensor_bernoulli,
                                              .run_accelerated = accelerate_tensor_bernoulli});
  add(DeviceOverride<aten::bernoulli_out>{sample_bernoulli_out});
  add(DeviceOverride<aten::cauchy_>{fill_with_positive_scale<CauchySpec, &OpHandles::cauchy>,
                                    fill_extended_cauchy});
  add(DeviceOverride<aten::log_normal_>{
      fill_with_positive_scale<LogNormalSpec, &OpHandles::log_normal>, fill_extended_log_normal});
  add(DeviceOverride<aten::geometric_>{fill_geometric, fill_extended_geometric});
  add(DeviceOverride<aten::random_>{fill_random});
  add(DeviceOverride<aten::random__to>{fill_random_below});
  add(DeviceOverride<aten::random__from>{fill_random_range});
  add(DeviceOverride<aten::randperm_generator_out>{sample_randperm_out});
}

}  // namespace gpurand::ops
