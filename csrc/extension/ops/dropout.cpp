// Runs dropout as a fused fill. The backward pass regenerates the mask from the saved key.
#include "extension/ops/dropout.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/csrc/autograd/custom_function.h>

#include "extension/dispatch/autograd.h"
#include "extension/ops/fill.h"
#include "extension/ops/keys.h"
#include "extension/runtime/override_state.h"
#include "extension/runtime/sharding.h"

namespace gpurand::ops {
namespace {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// The arguments that determine the mask, together with a key.
struct DropoutMask {
  c10::IValue p, global_shape, global_offset;

  at::Tensor apply_dropout(const at::Tensor& x, const at::Tensor& key,
                           const c10::IValue& generator = {}) const {
    static const OpHandle dropout("gpurand::dropout");
    return dropout({x, p, /*training=*/true, generator, key.defined() ? key : c10::IValue(),
                    global_shape, global_offset});
  }
};

// The mask of a dropout of `x` without a key, which is a shard under use_portable(part=...).
DropoutMask make_batch_shard_mask(const at::Tensor& x, double p) {
  FillRequest request{x};
  apply_batch_shard(request);
  if (!request.global_shape || !request.global_offset) return {p};
  return {p, at::IntArrayRef(*request.global_shape), at::IntArrayRef(*request.global_offset)};
}

struct DropoutBackward : torch::autograd::Function<DropoutBackward> {
  static constexpr bool is_traceable = true;

  static at::Tensor forward(AutogradContext* context, const at::Tensor& x, const at::Tensor& key,
                            const DropoutMask& mask) {
    context->save_for_backward({key});
    context->saved_data["mask"] = std::tuple(mask.p, mask.global_shape, mask.global_offset);
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return mask.apply_dropout(x, key);
  }

  static variable_list backward(AutogradContext* context, const variable_list& gradients) {
    const auto& saved = context->saved_data["mask"].toTupleRef().elements();
    const DropoutMask mask{saved[0], saved[1], saved[2]};
    return {mask.apply_dropout(gradients[0], context->get_saved_variables()[0]), {}, {}};
  }
};

at::Tensor get_saved_key(const Arguments& arguments, c10::DispatchKeySet keys) {
  // A copy, since the caller may advance its key before the backward pass.
  if (const at::Tensor key = arguments.get_key(); key.defined()) return key.clone();
  const at::Tensor& x = arguments.get_first().toTensor();
  const auto generator = arguments.get_generator();
  if (generator) check_generator(*generator, x.device(), {EngineSpec::kPortable}, "x");
  return has_dispatch_interceptor(keys) || x.is_meta() ? dispatch_draw_key(x, generator)
                                                       : draw_key_without_launch(x, generator);
}

at::Tensor apply_dropout_with_history(const Arguments& arguments, DropoutMask mask,
                                      c10::DispatchKeySet keys) {
  const at::Tensor& x = arguments.get_first().toTensor();
  const DropoutSpec dropout{mask.p.toDouble(), arguments["training"].toBool()};
  if (dropout.is_identity()) return x.clone();
  check_layout(x, "x");
  dropout.check(get_dtype(x));

  // At this level a traced tensor, which is a shard of the batch, is indistinguishable from a
  // DTensor, which is not. So the backend kernel must both draw the key and apply the shard.
  const bool is_batch_sharded =
      !arguments.get_key().defined() && get_portable_state().is_batch_sharded();
  const bool defers_to_kernel = is_batch_sharded && has_dispatch_interceptor(keys);
  if (is_batch_sharded && !defers_to_kernel) mask = make_batch_shard_mask(x, dropout.p);
  const at::Tensor key = defers_to_kernel ? at::Tensor() : get_saved_key(arguments, keys);
  if (!defers_to_kernel && !is_functorch_active() && !x._fw_grad(0).defined())
    return DropoutBackward::apply(x, key, mask);
  // A C++ autograd Function supports neither torch.func nor forward-mode AD. Multiplying by the
  // scaled mask supports both, and is bitwise identical.
  const at::Tensor promoted = x.to(c10::promoteTypes(x.scalar_type(), at::kFloat));
  return promoted
      .mul(mask.apply_dropout(at::ones_like(promoted), key,
                              defers_to_kernel ? arguments.get_generator() : std::nullopt))
      .to(x.scalar_type());
}

}  // namespace

at::Tensor dispatch_dropout(const at::Tensor& x, double p) {
  return DropoutMask{p}.apply_dropout(x, {});
}

std::pair<at::Tensor, at::Tensor> compute_dropout_and_mask(
    const at::Tensor& x, double p, const std::optional<at::Generator>& generator) {
  static const OpHandle bernoulli("gpurand::bernoulli_");
  check_layout(x, "x");
  DropoutSpec{p, /*training=*/true}.check(get_dtype(x));
  const DropoutMask mask = is_subclass(x) ? DropoutMask{p} : make_batch_shard_mask(x, p);
  const at::Tensor key =
      is_subclass(x) ? dispatch_draw_key(x, generator) : draw_key_without_launch(x, generator);
  const c10::IValue none;
  return {mask.apply_dropout(x, key), bernoulli({at::empty_like(x, at::kBool), 1 - p, none, key,
                                                 none, mask.global_shape, mask.global_offset})};
}

c10::IValue run_dropout(const Arguments& arguments) {
  const at::Tensor& x = arguments.get_first().toTensor();
  at::Tensor result;  // the request refers to it
  FillRequest request =
      arguments.make_request<DropoutSpec, double, bool>(result, /*tensor_index=*/0);
  if (std::get<DropoutSpec>(request.distribution).is_identity()) return x.clone();
  check_layout(x, "x");
  result = at::empty_like(x);
  run_fill(request);
  return result;
}

void record_dropout(const OpInfo& info, c10::DispatchKeySet keys, Stack* stack) {
  const Arguments arguments(info, get_arguments(info.op, stack));
  const at::Tensor& x = arguments.get_first().toTensor();
  const bool needs_history =
      (x.requires_grad() && at::GradMode::is_enabled()) || x._fw_grad(0).defined();
  if (!needs_history) return skip_autograd(info, keys, stack);
  const DropoutMask mask{arguments["p"], arguments["global_shape"], arguments["global_offset"]};
  const bool has_shard = !mask.global_shape.isNone() || !mask.global_offset.isNone();
  // run_dropout raises the error for these.
  const bool has_invalid_keywords =
      arguments.get_key().defined() ? arguments.get_generator().has_value() : has_shard;
  if (has_invalid_keywords) return skip_autograd(info, keys, stack);
  run_subclass_hook(keys);
  return_value(info.op, stack, with_value_errors(info, [&] {
                 return apply_dropout_with_history(arguments, mask, keys);
               }));
}

}  // namespace gpurand::ops
