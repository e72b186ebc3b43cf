// Rejects in-place ops on tensors that require grad, and maintains version counters.
#include "extension/dispatch/autograd.h"

#include <ATen/core/LegacyTypeDispatch.h>

namespace gpurand::ops {

void redispatch_below_autograd(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                               Stack* stack) {
  run_subclass_hook(keys);
  const at::AutoDispatchBelowAutograd below_autograd;
  op.redispatchBoxed(keys & c10::after_autograd_keyset, stack);
}

void check_no_grad(const OpInfo& info, c10::DispatchKeySet keys, Stack* stack) {
  for (const c10::IValue& element : get_elements(get_arguments(info.op, stack).front())) {
    const at::Tensor& t = element.toTensor();
    TORCH_CHECK(!(t.requires_grad() && at::GradMode::is_enabled()) && !t._fw_grad(0).defined(),
                kErrorPrefix, info.get_name(),
                ": t requires grad, and fills record no history; call under torch.no_grad()");
  }
  if (!keys.has(c10::DispatchKey::ADInplaceOrView)) return skip_autograd(info, keys, stack);
  run_subclass_hook(keys);
  bump_version(info, keys, stack);  // the next kernel, without another pass through the dispatcher
}

void bump_version(const OpInfo& info, c10::DispatchKeySet keys, Stack* stack) {
  const c10::IValue written = get_arguments(info.op, stack).front();
  // For an inference tensor this throws outside inference mode, so it precedes the write.
  for (const c10::IValue& t : get_elements(written)) {
    if (t.toTensor().is_inference()) t.unsafeToTensorImpl()->bump_version();
  }
  {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    info.op.redispatchBoxed(keys & c10::after_ADInplaceOrView_keyset, stack);
  }
  for (const c10::IValue& t : get_elements(written)) t.unsafeToTensorImpl()->bump_version();
}

}  // namespace gpurand::ops
