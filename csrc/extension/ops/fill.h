// The entry point for a fill of one tensor.
#pragma once

#include "extension/runtime/fill_request.h"

namespace gpurand::ops {

// Validates and runs `request`. A tensor without data is only validated.
void run_fill(FillRequest& request);

}  // namespace gpurand::ops
