// Reports the calls that portable mode does not support, and lets ATen validate arguments.
#include "extension/overrides/device_override.h"

#include <ATen/ops/empty.h>

#include "extension/runtime/backend.h"
#include "extension/runtime/generator_access.h"
#include "extension/tensor/tensor_utils.h"

namespace gpurand::ops {

void throw_unsupported_op(const c10::OperatorHandle& op, std::string_view reason) {
  if (reason.starts_with(kErrorPrefix)) reason.remove_prefix(kErrorPrefix.size());
  TORCH_CHECK(false, kErrorPrefix, "use_portable() cannot make ", op.operator_name(),
              " portable: ", reason,
              ". To use torch's random values for this call, run it under `with "
              "gpurand.use_portable(False)`.");
}

void check_portable_device(const c10::OperatorHandle& op, c10::DispatchKeySet keys) {
  using enum c10::BackendComponent;
  const c10::BackendComponent backend = keys.highestBackendKey();
  if (backend == CPUBit || backend == CUDABit || backend == MetaBit) return;
  const c10::DeviceType device_type = c10::dispatchKeyToDeviceType(
      c10::toRuntimePerBackendFunctionalityKey(c10::DispatchKey::Dense, backend));
  throw_unsupported_op(op, c10::str("the tensor is on device type ", device_type,
                                    ", and only cpu and cuda are supported"));
}

AtenValidation validate_with_aten(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                                  Stack arguments) {
  const auto generator_index = op.schema().argumentIndexWithName("generator");
  const at::Device device =
      std::ranges::find_if(arguments, &c10::IValue::isTensor)->toTensor().device();
  if (!generator_index || Backend(device).is_capturing()) return AtenValidation::kSkipped;
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!arguments[i].isTensor()) continue;
    const at::Tensor t = arguments[i].toTensor();
    const bool is_written = op.schema().is_mutable({c10::SchemaArgType::input, i});
    if (is_subclass(t) && !is_written) return AtenValidation::kSkipped;
    // A fill checks its scalar parameters against the dtype alone.
    if (is_written)
      arguments[i] = is_subclass(t) ? at::empty({1}, t.options()) : allocate_strided_like(t);
  }
  c10::IValue& generator = arguments[*generator_index];
  generator = get_generator_or_default(generator.toOptional<at::Generator>(), device).clone();
  const ScopedAssignment bypass(thread_bypasses_overrides, true);
  op.redispatchBoxed(keys, &arguments);
  return arguments[0].toTensor().numel() == 0 ? AtenValidation::kAcceptedAsEmpty
                                              : AtenValidation::kAccepted;
}

}  // namespace gpurand::ops
