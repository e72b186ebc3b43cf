// The overrides of dropout, attention and the RNNs. These ops are composite, and would select a
// fused kernel with its own random stream. Their overrides run above autograd.
#pragma once

#include <torch/library.h>

namespace gpurand::ops {

void register_portable_layers(torch::Library& library);

}  // namespace gpurand::ops
