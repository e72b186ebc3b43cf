// What accelerate() runs for ATen's fills.
#pragma once

#include <c10/util/FunctionRef.h>

#include "extension/runtime/fill_request.h"

namespace gpurand::ops {

// Computes ATen's values with gpurand's kernel where parity is verified, and otherwise calls
// `call_aten_kernel`, which also raises ATen's errors.
void run_accelerated_fill(const FillRequest& request, c10::function_ref<void()> call_aten_kernel);

}  // namespace gpurand::ops
