// Exact tests for shared memory. Subclasses and tensors without data never count as overlapping.
#pragma once

#include <ATen/core/Tensor.h>

namespace gpurand::ops {

// Whether `a` and `b` have the same dtype and shape, and the same address at every index.
bool is_same_view(const at::Tensor& a, const at::Tensor& b);

// Whether any byte belongs to both `a` and `b`. The test is exact, so views may interleave.
bool has_memory_overlap(const at::Tensor& a, const at::Tensor& b);

// Throws if a tensor of `written` overlaps another, or a tensor of `read`. The exception is that
// read[i] may be the same view as written[i % written.size()].
void check_no_overlap(at::TensorList written, at::TensorList read);

}  // namespace gpurand::ops
