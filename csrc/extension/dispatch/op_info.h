// The descriptor of one overload of a random op. The dispatcher kernels and the Python package read
// it, so that no behavior depends on an op's name or on an argument's position.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <deque>
#include <optional>
#include <string>
#include <vector>

namespace gpurand::ops {

using torch::jit::Stack;

enum class OpKind : uint8_t {
  kFill,      // overwrites its first argument without reading it
  kUpdate,    // reads and writes its first argument, which may be a list of tensors
  kFunction,  // returns a new tensor
};

// A bound that None can replace. AOTInductor can package neither an infinity nor 2^63.
struct OpenBound {
  const char* parameter_name;
  bool (*is_open)(const c10::IValue& bound, const at::Tensor& t);
};

// The indices of the shared keywords in an op's schema. Every op has the first two.
struct KeywordIndices {
  size_t generator, key;
  std::optional<int> engine, global_shape, global_offset;
};

struct OpInfo {
  // A dispatcher kernel that receives its op's descriptor.
  using Kernel = void (*)(const OpInfo& info, c10::DispatchKeySet keys, Stack* stack);

  c10::OperatorHandle op;
  OpKind kind;
  bool is_foreach;  // whether the first argument is a list of tensors
  KeywordIndices keyword_indices;
  // The out-of-place op that replaces this one in a compiled graph. Null for an out-of-place op.
  const OpInfo* functional_variant;
  // A call consumes a key only if all of these arguments are nonzero.
  std::vector<std::string> rng_condition;
  std::vector<OpenBound> open_bounds;
  Kernel autograd_kernel;

  bool is_in_place() const { return functional_variant != nullptr; }

  // Without the namespace and the overload: "uniform_".
  std::string_view get_name() const {
    const std::string_view name = op.operator_name().name;
    return name.substr(name.rfind(':') + 1);
  }
};

// Every overload, in the order of registration. The elements never move or change.
inline std::deque<OpInfo>& get_op_infos() {
  static auto& infos = *new std::deque<OpInfo>;  // the dispatcher may use them during exit
  return infos;
}

}  // namespace gpurand::ops
