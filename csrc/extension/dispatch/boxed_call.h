// Utilities for boxed dispatcher kernels, and for calling gpurand's ops through the dispatcher.
#pragma once

#include <span>

#include "common/check.h"
#include "extension/dispatch/op_info.h"

namespace gpurand::ops {

inline std::span<c10::IValue> get_arguments(const c10::OperatorHandle& op, Stack* stack) {
  return std::span(*stack).last(op.schema().arguments().size());
}

// The elements of `argument` if it is a list, and otherwise `argument` itself.
inline std::span<const c10::IValue> get_elements(const c10::IValue& argument) {
  if (!argument.isList()) return {&argument, 1};
  return {argument.toListRef().data(), argument.toListRef().size()};
}

// Throws if `schema` has no such parameter.
size_t find_argument_index(const c10::FunctionSchema& schema, std::string_view name);

// Replaces the arguments on the stack with `result`, if the op returns a value.
inline void return_value(const c10::OperatorHandle& op, Stack* stack, c10::IValue result) {
  torch::jit::drop(*stack, op.schema().arguments().size());
  if (!op.schema().returns().empty()) stack->push_back(std::move(result));
}

// Calls one of gpurand's ops through the dispatcher. Trailing arguments that are omitted are None.
class OpHandle {
 public:
  explicit OpHandle(const char* name, const char* overload = "")
      : op_(c10::Dispatcher::singleton().findSchemaOrThrow(name, overload)) {}

  at::Tensor operator()(std::initializer_list<c10::IValue> arguments) const;

 private:
  c10::OperatorHandle op_;
};

// Calls the op draw_key through the dispatcher, so that dispatch modes and subclasses see it.
at::Tensor dispatch_draw_key(const at::Tensor& t, const std::optional<at::Generator>& generator);

// Whether a transform of torch.func is active.
bool is_functorch_active();

// Whether a subclass, a dispatch mode, a transform or a tracer would see a call on tensors with
// `keys`.
bool has_dispatch_interceptor(c10::DispatchKeySet keys);

// Throws a ValueError with the message of `error`, after the name of the op.
[[noreturn]] void throw_value_error(std::string_view op_name, const std::invalid_argument& error);

// Returns body(), and converts its validation errors, which torch would raise as RuntimeError.
auto with_value_errors(const OpInfo& info, const auto& body) {
  try {
    return body();
  } catch (const std::invalid_argument& error) {
    throw_value_error(info.get_name(), error);
  }
}

// Lets Python install its integrations before a tensor subclass or a dispatch mode sees an op.
inline std::atomic<void (*)()> subclass_hook = nullptr;

// Calls that hook if `keys` has the Python key.
void run_subclass_hook(c10::DispatchKeySet keys);

}  // namespace gpurand::ops
