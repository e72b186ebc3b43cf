// Whether gpurand's kernels match the installed torch's values. Each combination of a device, an op
// and a dtype has its own result, so that a change in torch affects only that combination.
#pragma once

#include <string_view>

#include "extension/runtime/fill_request.h"

namespace gpurand::ops {

enum class ParityStatus : uint8_t {
  kUnknown,
  kEqual,
  kDifferent,  // torch has changed its values
  kNoKernel,   // gpurand does not emulate this combination, or this torch build's CPU math
};

// Whether the "torch" engine must call ATen's op. It skips the comparison, which synchronizes with
// a GPU, for the torch releases whose kernels were reviewed.
bool needs_aten_fallback(const FillRequest& request);

// Whether a comparison has shown that gpurand's kernel computes the values of ATen's op.
bool has_verified_parity(const FillRequest& request);

// Runs the comparison if it has not run. `op_name` is an overload in aten, such as
// "bernoulli_.float".
ParityStatus check_aten_parity(std::string_view op_name, at::ScalarType dtype, at::Device device);

}  // namespace gpurand::ops
