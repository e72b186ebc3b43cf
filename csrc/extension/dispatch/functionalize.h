// The kernel for the Functionalize key, which torch.compile and torch.export use.
#pragma once

#include "extension/dispatch/op_info.h"

namespace gpurand::ops {

// Replaces an in-place op with its functional variant. torch's automatic functionalization would
// drop the tag of a random op, and activation checkpointing would then recompute other noise.
void functionalize(const OpInfo& info, c10::DispatchKeySet keys, Stack* stack);

}  // namespace gpurand::ops
