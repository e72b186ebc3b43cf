// The op dirichlet_.
#pragma once

#include "extension/runtime/fill_request.h"

namespace gpurand::ops {

// Validates `request`, fills each row with gamma variates, and divides them by the row's sum.
void run_dirichlet(FillRequest& request);

}  // namespace gpurand::ops
