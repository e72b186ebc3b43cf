// The override of one ATen op that has device kernels.
//
// It is registered for BackendSelect, the last dispatch key above every device's kernel. So it
// replaces no kernel, sees every device, and redispatches to the kernel that is current at the
// call.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>
#include <torch/library.h>

#include "extension/dispatch/boxed_call.h"
#include "extension/runtime/override_state.h"

namespace gpurand::ops {

inline constexpr c10::DispatchKeySet kKeysBelowBackendSelect(c10::DispatchKeySet::FULL_AFTER,
                                                             c10::DispatchKey::BackendSelect);

// Kernels for other layouts, such as nested tensors, call ops on dense tensors in turn.
inline bool is_dense_cpu_or_cuda(c10::DispatchKeySet keys) {
  const c10::DispatchKey key = keys.highestPriorityTypeId();
  return key == c10::DispatchKey::CPU || key == c10::DispatchKey::CUDA;
}

[[noreturn]] void throw_unsupported_op(const c10::OperatorHandle& op, std::string_view reason);

// Throws unless `keys` select the CPU, a CUDA device or the meta device.
void check_portable_device(const c10::OperatorHandle& op, c10::DispatchKeySet keys);

enum class AtenValidation : uint8_t {
  kSkipped,  // ATen's kernel cannot run on copies of these arguments
  kAccepted,
  kAcceptedAsEmpty,  // the result has no elements; ATen then checks few of the arguments
};

// Runs ATen's kernel on copies of the tensors and the generator that it would change, so that it
// throws its own error for bad arguments.
AtenValidation validate_with_aten(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                                  Stack arguments);

// Op is a struct of at::_ops. The dispatcher checks the kernels' signatures against its schema.
template <class Op, class Signature = typename Op::schema>
struct DeviceOverride;

template <class Op, class Result, class... Arguments>
struct DeviceOverride<Op, Result(Arguments...)> {
  // For portable mode. It rejects arguments with std::invalid_argument or c10::ValueError, before
  // it draws a key.
  Result (*run_portable)(Arguments...);
  // A slower path for the arguments that run_portable rejects and ATen accepts.
  Result (*run_extended)(Arguments...) = nullptr;
  // Whether a call needs run_portable. By default every call does.
  bool (*needs_override)(Arguments...) = nullptr;
  // For accelerate().
  Result (*run_accelerated)(c10::DispatchKeySet, Arguments...) = nullptr;

  // Returns the op's name with its overload.
  std::string register_kernel(torch::Library& library) const {
    registered = *this;
    std::string name = c10::toString(get_op_handle().operator_name());
    library.impl(name.c_str(),
                 torch::dispatch(c10::DispatchKey::BackendSelect, TORCH_FN(dispatch)));
    return name;
  }

 private:
  static DeviceOverride registered;

  static c10::OperatorHandle get_op_handle() {
    return c10::Dispatcher::singleton().findSchemaOrThrow(Op::name, Op::overload_name);
  }

  static Result dispatch(c10::DispatchKeySet keys, Arguments... arguments) {
    keys = keys & kKeysBelowBackendSelect;
    if (!get_portable_state().is_enabled()) {
      if (registered.run_accelerated && is_acceleration_enabled && !thread_bypasses_overrides &&
          is_dense_cpu_or_cuda(keys))
        return registered.run_accelerated(keys, arguments...);
    } else if (!registered.needs_override || registered.needs_override(arguments...)) {
      if (is_dense_cpu_or_cuda(keys)) return run_in_portable_mode(keys, arguments...);
      check_portable_device(get_op_handle(), keys);
    }
    return Op::redispatch(keys, arguments...);
  }

  static Result run_in_portable_mode(c10::DispatchKeySet keys, Arguments... arguments) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    const ScopedAssignment parameter_range(thread_parameter_range, ParameterRange::kAten);
    std::string reason;
    for (const auto run : {registered.run_portable, registered.run_extended}) {
      if (run == nullptr) break;
      try {
        return run(arguments...);
      } catch (const std::invalid_argument& error) {
        reason = error.what();
      } catch (const c10::ValueError& error) {
        reason = error.what_without_backtrace();
      }
      const auto validation =
          validate_with_aten(get_op_handle(), keys, {c10::IValue(arguments)...});
      if (validation == AtenValidation::kSkipped) break;
      if (validation == AtenValidation::kAcceptedAsEmpty) {
        const ScopedAssignment bypass(thread_bypasses_overrides, true);
        return Op::redispatch(keys, arguments...);
      }
    }
    throw_unsupported_op(get_op_handle(), reason);
  }
};

template <class Op, class Result, class... Arguments>
DeviceOverride<Op, Result(Arguments...)> DeviceOverride<Op, Result(Arguments...)>::registered{};

}  // namespace gpurand::ops
