// Queries, allocations and copies that apply to any tensor.
#pragma once

#include <ATen/core/Tensor.h>

#include "common/dtype.h"

namespace gpurand::ops {

Dtype get_dtype(const at::Tensor& t);

// False for meta and fake tensors.
bool has_data(const at::Tensor& t);

inline bool is_subclass(const at::Tensor& t) { return t.key_set().has(c10::DispatchKey::Python); }

// False if `t` has symbolic sizes, as under torch.compile. Those are checked when the compiled code
// runs.
bool has_static_sizes(const at::Tensor& t);

// Returns the minimum and maximum of `t`, or NaN if it contains NaN. Synchronizes with a GPU.
std::pair<double, double> compute_min_max(const at::Tensor& t);

// Returns an uninitialized tensor with t's strides, on which ATen's random values depend.
at::Tensor allocate_strided_like(const at::Tensor& t);

// Returns a page-locked copy that a GPU can read asynchronously. Later changes to `tensor` affect
// neither this call nor a captured CUDA graph.
at::Tensor copy_to_pinned_memory(const at::Tensor& tensor);

// Returns `tensor` if it is on `device`, and otherwise a copy. Only a copy to the CPU synchronizes.
at::Tensor copy_to_device(const at::Tensor& tensor, at::Device device);

}  // namespace gpurand::ops
