// Python entry points that have less overhead than torch.ops, for arguments of exact built-in
// types.
#pragma once

#include <torch/csrc/utils/pybind.h>

namespace gpurand::ops {

// Adds make_fast_call, try_make_key and try_fold_in to `module`.
void bind_fast_calls(pybind11::module_& module);

}  // namespace gpurand::ops
