// Unwraps functional tensors, calls an op's functional variant, and commits the result.
#include "extension/dispatch/functionalize.h"

#include <ATen/FunctionalTensorWrapper.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include <set>

#include "extension/dispatch/boxed_call.h"
#include "extension/runtime/engine_spec.h"

namespace gpurand::ops {
namespace {

namespace functional = at::functionalization::impl;

// `argument`, with each tensor t in it replaced by transform(t).
c10::IValue transform_tensors(const c10::IValue& argument, const auto& transform) {
  if (argument.isTensor()) return transform(argument.toTensor());
  if (!argument.isTensorList()) return argument;
  std::vector<at::Tensor> tensors = argument.toTensorVector();
  for (at::Tensor& tensor : tensors) tensor = transform(tensor);
  return tensors;
}

bool needs_host_key(const OpInfo& info, std::span<const c10::IValue> arguments) {
  const std::optional<int> engine_index = info.keyword_indices.engine;
  if (!engine_index || !arguments[*engine_index].isString()) return false;
  const std::string_view name = arguments[*engine_index].toStringView();
  return with_value_errors(info, [&] { return parse_engine(name); }).needs_host_key();
}

// The copies are separate nodes of the graph, so that Inductor keeps host tensors out of CUDA
// graphs.
void copy_arguments_to_device(std::span<c10::IValue> arguments, at::Device device) {
  static const OpHandle pinned_copy("gpurand::pinned_copy");
  for (c10::IValue& argument : arguments) {
    if (argument.isTensor() && argument.toTensor().is_cpu())
      argument = pinned_copy({argument}).to(device, /*non_blocking=*/true);
  }
}

void omit_open_bounds(const OpInfo& info, std::span<c10::IValue> arguments) {
  for (const auto& [parameter_name, is_open] : info.open_bounds) {
    c10::IValue& bound = arguments[find_argument_index(info.op.schema(), parameter_name)];
    if (is_open(bound, arguments.front().toTensor())) bound = c10::IValue();
  }
}

// The functional variant writes new tensors, and so cannot detect this.
void check_distinct_tensors(const OpInfo& info, std::span<const c10::IValue> tensors) {
  std::set<const void*> distinct_tensors;
  for (const c10::IValue& t : tensors) {
    TORCH_CHECK_VALUE(distinct_tensors.insert(t.unsafeToTensorImpl()).second, kErrorPrefix,
                      info.get_name(),
                      ": the tensors of t must not share memory, but one occurs twice");
  }
}

// torch's checkpointing cannot tell which generator an op on lists uses, so a separate op draws its
// key.
void replace_generator_with_key(const OpInfo& info, std::span<c10::IValue> arguments) {
  const KeywordIndices& indices = info.keyword_indices;
  const auto is_absent = [&](std::optional<int> index) {
    return !index || arguments[*index].isNone();
  };
  if (!arguments[indices.key].isNone() || !is_absent(indices.global_shape) ||
      !is_absent(indices.global_offset))
    return;
  const c10::IValue generator = std::exchange(arguments[indices.generator], c10::IValue());
  arguments[indices.key] = dispatch_draw_key(get_elements(arguments.front()).front().toTensor(),
                                             generator.toOptional<at::Generator>());
}

}  // namespace

void functionalize(const OpInfo& info, c10::DispatchKeySet /*keys*/, Stack* stack) {
  const auto arguments = get_arguments(info.op, stack);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the stack's element is overwritten
  const c10::IValue first_argument = arguments.front();
  const auto tensors = get_elements(first_argument);
  bool is_traced = false;
  for (c10::IValue& argument : arguments) {
    argument = transform_tensors(argument, [&](const at::Tensor& tensor) {
      if (!functional::isFunctionalTensor(tensor)) return tensor;
      is_traced = true;
      functional::sync(tensor);
      return functional::from_functional_tensor(tensor);
    });
  }
  {
    const at::AutoDispatchSkipFunctionalize skip;
    if (!is_traced || tensors.empty()) return info.op.callBoxed(stack);
    for (const c10::IValue& t : tensors) {
      TORCH_CHECK(!info.is_in_place() || functional::isFunctionalTensor(t.toTensor()), kErrorPrefix,
                  info.get_name(),
                  ": under functionalize, t must be an input of the function or be created in it");
    }
    const at::Device device = tensors.front().toTensor().device();
    if (device.is_cuda() && !needs_host_key(info, arguments))
      copy_arguments_to_device(arguments, device);
    omit_open_bounds(info, arguments);
    if (info.is_foreach) {
      check_distinct_tensors(info, get_elements(arguments.front()));
      replace_generator_with_key(info, arguments);
    }
    (info.is_in_place() ? *info.functional_variant : info).op.callBoxed(stack);
  }
  const c10::IValue result = torch::jit::pop(*stack);
  if (!info.is_in_place()) {
    stack->push_back(transform_tensors(
        result, [](const at::Tensor& t) { return functional::to_functional_tensor(t); }));
    return;
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    const at::Tensor& t = tensors[i].toTensor();
    functional::replace_(t, get_elements(result)[i].toTensor());
    functional::commit_update(t);
    functional::sync(t);
  }
  if (!info.is_foreach) stack->push_back(first_argument);
}

}  // namespace gpurand::ops
