// The op randperm_.
#pragma once

#include "extension/dispatch/arguments.h"

namespace gpurand::ops {

// Fills each row with a permutation, and returns the tensor.
c10::IValue run_randperm(const Arguments& arguments);

}  // namespace gpurand::ops
