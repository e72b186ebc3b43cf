// The op multinomial.
#pragma once

#include "extension/dispatch/arguments.h"

namespace gpurand::ops {

// Returns the int64 samples of each row of weights.
c10::IValue run_multinomial(const Arguments& arguments);

}  // namespace gpurand::ops
