// The op sobol_.
#pragma once

#include "extension/dispatch/arguments.h"

namespace gpurand::ops {

// Fills a tensor of shape [points, dimensions] with Sobol points, and returns it.
c10::IValue run_sobol(const Arguments& arguments);

}  // namespace gpurand::ops
