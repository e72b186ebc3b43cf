// Runs a fill with ATen's kernel, where gpurand cannot reproduce ATen's values.
#pragma once

#include "extension/runtime/fill_request.h"

namespace gpurand::ops {

// Replaces the values outside the distribution's support that ATen's op left in the tensor.
void clamp_to_support(const FillRequest& request);

// Calls ATen's op for the distribution, and then clamp_to_support.
void fill_with_aten(const FillRequest& request);

}  // namespace gpurand::ops
