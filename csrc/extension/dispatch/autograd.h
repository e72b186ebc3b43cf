// The kernels for the Autograd and ADInplaceOrView keys of the ops that record no history.
#pragma once

#include "extension/dispatch/boxed_call.h"

namespace gpurand::ops {

// Redispatches below autograd, so the result does not require grad.
void redispatch_below_autograd(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                               Stack* stack);

inline void skip_autograd(const OpInfo& info, c10::DispatchKeySet keys, Stack* stack) {
  redispatch_below_autograd(info.op, keys, stack);
}

// For in-place ops. Throws if a written tensor requires grad or has a forward-mode tangent.
void check_no_grad(const OpInfo& info, c10::DispatchKeySet keys, Stack* stack);

// For in-place ops. Redispatches, and increments the version counter of each written tensor.
void bump_version(const OpInfo& info, c10::DispatchKeySet keys, Stack* stack);

}  // namespace gpurand::ops
