// The op handles, allocations and output handling that portable mode's kernels share.
#pragma once

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/broadcast_tensors.h>
#include <ATen/ops/empty_like.h>

#include "extension/dispatch/boxed_call.h"
#include "extension/ops/fill.h"
#include "extension/runtime/validation.h"

namespace gpurand::ops {

using at::Tensor;
using Generator = std::optional<at::Generator>;
namespace aten = at::_ops;

struct OpHandles {
  OpHandle uniform{"gpurand::uniform_"};
  OpHandle normal{"gpurand::normal_"};
  OpHandle exponential{"gpurand::exponential_"};
  OpHandle cauchy{"gpurand::cauchy_"};
  OpHandle log_normal{"gpurand::log_normal_"};
  OpHandle geometric{"gpurand::geometric_"};
  OpHandle bernoulli{"gpurand::bernoulli_"};
  OpHandle tensor_bernoulli{"gpurand::bernoulli_", "Tensor"};
  OpHandle randint{"gpurand::randint_"};
  OpHandle randperm{"gpurand::randperm_"};
  OpHandle multinomial{"gpurand::multinomial"};
  OpHandle gamma{"gpurand::gamma_", "Tensor_concentration"};
  OpHandle dirichlet{"gpurand::dirichlet_", "Tensor_concentration"};
  OpHandle poisson{"gpurand::poisson_", "Tensor_rate"};
  OpHandle binomial{"gpurand::binomial_", "Tensor_count_p"};
};

inline const OpHandles& get_op_handles() {
  static const OpHandles handles;
  return handles;
}

// For arguments that gpurand accepts and ATen may not. ATen's kernel then raises its own error.
inline void require_aten_rule(bool condition) {
  require(condition, "ATen does not accept these arguments");
}

inline Tensor allocate_like(const Tensor& t, std::optional<at::ScalarType> dtype = {}) {
  return at::empty_like(t, t.options().dtype(dtype), at::MemoryFormat::Contiguous);
}

inline Tensor allocate_broadcast(const Tensor& a, const Tensor& b) {
  return allocate_like(a.sizes() == b.sizes() ? a : at::broadcast_tensors({a, b})[0]);
}

inline Tensor allocate_float_like(const Tensor& t) {
  require_aten_rule(t.is_floating_point());
  return allocate_like(t);
}

// Calls write(t), where t is `self`, or a temporary if `self` has an overlap that ATen cannot
// detect.
Tensor& write_in_place(Tensor& self, const auto& write) {
  if (is_subclass(self) || !has_internal_overlap(self)) {
    write(self);
    return self;
  }
  at::assert_no_internal_overlap(self);
  const Tensor temporary = allocate_like(self);
  write(temporary);
  return self.copy_(temporary);
}

// Copies compute() to `out`. The overlap check comes first, so that an error consumes no key.
Tensor& write_to_out(Tensor& out, const auto& compute) {
  at::assert_no_internal_overlap(out);
  const Tensor result = compute();
  at::native::resize_output(out, result.sizes());
  return out.copy_(result);
}

// Fills `self` from the distribution D, whose op is kOp.
template <class D, OpHandle OpHandles::* kOp, class... Parameters>
Tensor& fill_with_scalars(Tensor& self, Parameters... parameters, Generator generator) {
  const D distribution{parameters...};
  return write_in_place(self, [&](const Tensor& t) {
    if (is_subclass(t)) {
      distribution.check(get_dtype(t));  // an error from the subclass's Python would not be caught
      (get_op_handles().*kOp)({t, parameters..., generator});
    } else {
      // A direct call avoids a second pass through the dispatcher.
      FillRequest request{t, distribution, generator};
      run_fill(request);
    }
  });
}

}  // namespace gpurand::ops
