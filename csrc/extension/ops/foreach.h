// The fused updates of a list of tensors.
#pragma once

#include <span>

#include "extension/runtime/fill_request.h"

namespace gpurand::ops {

// Validates all `requests`, one for each tensor of a non-empty list, and then runs them. `key`
// belongs to the list, and the requests have none. Tensors without data are only validated.
void run_foreach_requests(std::span<FillRequest> requests, const at::Tensor& key);

}  // namespace gpurand::ops
