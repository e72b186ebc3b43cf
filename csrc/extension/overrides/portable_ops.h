// The overrides of ATen's random ops that have device kernels. They call gpurand's ops through the
// dispatcher, and so support DTensors too.
#pragma once

#include <torch/library.h>

#include <string>
#include <vector>

namespace gpurand::ops {

// Appends the name of each op that it overrides to `op_names`.
void register_portable_ops(torch::Library& library, std::vector<std::string>& op_names);

}  // namespace gpurand::ops
