// Calls ops through the dispatcher, detects what would intercept a call, and converts errors.
#include "extension/dispatch/boxed_call.h"

#include <ATen/TracerMode.h>

namespace gpurand::ops {

size_t find_argument_index(const c10::FunctionSchema& schema, std::string_view name) {
  const std::optional<int> index = schema.argumentIndexWithName(name);
  TORCH_INTERNAL_ASSERT(index, schema.name(), " has no parameter ", name);
  return index.value_or(0);
}

at::Tensor OpHandle::operator()(std::initializer_list<c10::IValue> arguments) const {
  Stack stack;
  stack.reserve(op_.schema().arguments().size());
  stack.assign(arguments.begin(), arguments.end());
  stack.resize(op_.schema().arguments().size());
  op_.callBoxed(stack);
  return std::move(stack[0]).toTensor();
}

at::Tensor dispatch_draw_key(const at::Tensor& t, const std::optional<at::Generator>& generator) {
  static const OpHandle draw_key("gpurand::draw_key");
  return draw_key({t, generator});
}

bool is_functorch_active() {
  return c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::FuncTorchDynamicLayerBackMode);
}

bool has_dispatch_interceptor(c10::DispatchKeySet keys) {
  keys = c10::impl::computeDispatchKeySet(keys, c10::DispatchKeySet(c10::DispatchKeySet::FULL));
  return keys.has_any(c10::python_ks) || keys.has(c10::DispatchKey::Functionalize) ||
         keys.has(c10::DispatchKey::PreDispatch) || is_functorch_active() ||
         at::tracer::impl::is_dispatch_enabled();
}

void throw_value_error(std::string_view op_name, const std::invalid_argument& error) {
  std::string_view reason = error.what();
  if (reason.starts_with(kErrorPrefix)) reason.remove_prefix(kErrorPrefix.size());
  C10_THROW_ERROR(ValueError, c10::str(kErrorPrefix, op_name, ": ", reason));
}

void run_subclass_hook(c10::DispatchKeySet keys) {
  if (const auto hook = subclass_hook.load(); hook && keys.has(c10::DispatchKey::Python)) hook();
}

}  // namespace gpurand::ops
