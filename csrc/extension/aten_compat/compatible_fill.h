// Reproduces ATen's random values with gpurand's kernels. Requests must already be validated.
#pragma once

#include <torch/version.h>

#include "common/compat/aten/launch_grid.h"
#include "extension/runtime/fill_request.h"

namespace gpurand::ops {

// The torch release of this build: 216 for torch 2.16.
inline constexpr int kTorchRelease = 100 * TORCH_VERSION_MAJOR + TORCH_VERSION_MINOR;

// Writes the values that ATen computes on request.t's device.
void fill_aten_compatible(const FillRequest& request);

// Writes the values that ATen computes on a GPU with the configuration `gpu`, on any device.
void fill_with_emulated_gpu(const FillRequest& request, GpuConfig gpu);

}  // namespace gpurand::ops
