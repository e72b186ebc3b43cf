// The op dropout and its derivative.
#pragma once

#include "extension/dispatch/arguments.h"

namespace gpurand::ops {

// Returns a new tensor, which is a copy of x if nothing is dropped.
c10::IValue run_dropout(const Arguments& arguments);

// Dropout's autograd kernel. The op is its own derivative, so only the key is saved.
void record_dropout(const OpInfo& info, c10::DispatchKeySet keys, Stack* stack);

// Calls gpurand::dropout through the dispatcher, with the default generator.
at::Tensor dispatch_dropout(const at::Tensor& x, double p);

// Returns the output and the boolean mask, for ATen's ops that return both. Records no history.
std::pair<at::Tensor, at::Tensor> compute_dropout_and_mask(
    const at::Tensor& x, double p, const std::optional<at::Generator>& generator);

}  // namespace gpurand::ops
