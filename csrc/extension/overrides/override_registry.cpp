// Registers the portable kernels, and an error kernel for every other random op of ATen.
#include "extension/overrides/override_registry.h"

#include <mutex>

#include "extension/overrides/device_override.h"
#include "extension/overrides/portable_layers.h"
#include "extension/overrides/portable_ops.h"

namespace gpurand::ops {
namespace {

using enum c10::DispatchKey;

// It is never destroyed, since the dispatcher may be destroyed first at exit.
torch::Library& get_override_library() {
  static auto& library =
      *new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  return library;
}

std::vector<std::string> portable_op_names, unsupported_op_names;

// The other random ops are composed of those for which this is true.
bool has_random_device_kernel(const c10::OperatorHandle& op) {
  const std::string& name = op.operator_name().name;
  // These have the tag, but only select a kernel, replay a forward pass's seed or have no dropout.
  const bool consumes_no_rng_state = name == "aten::_fused_sdp_choice" ||
                                     name.ends_with("_backward") ||
                                     name.find("_no_dropout") != std::string::npos;
  constexpr c10::DispatchKey kDeviceKeys[] = {CPU, CUDA, XPU, MPS, XLA, HPU, MTIA, PrivateUse1};
  return name.starts_with("aten::") && op.hasTag(at::Tag::nondeterministic_seeded) &&
         !consumes_no_rng_state && std::ranges::any_of(kDeviceKeys, [&](auto key) {
           return op.hasKernelForDispatchKey(key);
         });
}

bool has_zero_dropout(const c10::OperatorHandle& op, std::span<const c10::IValue> arguments) {
  return std::ranges::any_of(std::array{"dropout_p", "dropout", "train"}, [&](const char* name) {
    const auto argument_index = op.schema().argumentIndexWithName(name);
    return argument_index && arguments[*argument_index].toScalar().toDouble() == 0;
  });
}

// The kernel of every random op that has no portable override, which includes those that a later
// torch adds.
void reject_in_portable_mode(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                             Stack* stack) {
  keys = keys & kKeysBelowBackendSelect;
  if (get_portable_state().is_enabled() &&
      keys.highestBackendKey() != c10::BackendComponent::MetaBit &&
      !has_zero_dropout(op, get_arguments(op, stack))) {
    check_portable_device(op, keys);
    if (is_dense_cpu_or_cuda(keys)) {
      throw_unsupported_op(op,
                           "its fused kernel has a separate random stream. Set its dropout to 0, "
                           "or use the torch.nn layer that calls it");
    }
  }
  op.redispatchBoxed(keys, stack);
}

void register_device_overrides() {
  register_portable_ops(get_override_library(), portable_op_names);
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const auto op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !has_random_device_kernel(*op) || op->hasKernelForDispatchKey(BackendSelect))
      continue;
    unsupported_op_names.push_back(c10::toString(name));
    get_override_library().impl(
        unsupported_op_names.back().c_str(),
        torch::dispatch(BackendSelect,
                        torch::CppFunction::makeFromBoxedFunction<reject_in_portable_mode>()));
  }
}

}  // namespace

void install_device_overrides() {
  static std::once_flag once;
  std::call_once(once, register_device_overrides);
}

void install_layer_overrides() {
  static std::once_flag once;
  std::call_once(once, [] { register_portable_layers(get_override_library()); });
}

std::vector<std::string> list_portable_ops() {
  install_device_overrides();
  return portable_op_names;
}

std::vector<std::string> list_unsupported_ops() {
  install_device_overrides();
  return unsupported_op_names;
}

}  // namespace gpurand::ops
