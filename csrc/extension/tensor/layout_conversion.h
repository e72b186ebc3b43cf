// Converts a tensor's sizes and strides to a TensorLayout. The real and imaginary components of a
// complex element form an additional innermost dimension.
#pragma once

#include <ATen/core/Tensor.h>

#include "common/layout/tensor_layout.h"

namespace gpurand::ops {

// Appends the component dimension to the empty `layout`. Returns its size: 2 if `t` is complex,
// and otherwise 1.
inline int64_t push_components(const at::Tensor& t, TensorLayout& layout,
                               const ElementOffsets& step) {
  const int64_t component_count = t.is_complex() ? 2 : 1;
  layout.push({component_count, step});
  return component_count;
}

// The elements of `t` in row-major order.
inline TensorLayout make_row_major_layout(const at::Tensor& t) {
  TensorLayout layout;
  const int64_t component_count = push_components(t, layout, {.memory = 1});
  for (int64_t i = t.dim() - 1; i >= 0; --i)
    layout.push({t.size(i), {.memory = t.stride(i) * component_count}});
  return layout;
}

// The elements of `t` in the order in which ATen's kernels visit them.
inline TensorLayout make_memory_layout(const at::Tensor& t) {
  if (!t.is_non_overlapping_and_dense()) return make_row_major_layout(t).merge_in_memory_order();
  TensorLayout layout;
  const int64_t component_count = push_components(t, layout, {.memory = 1});
  layout.push({t.numel(), {.memory = component_count}});
  return layout;
}

// Returns the number of leading dimensions of `t` that have a separate key for each index. After
// those, `key` may have dimensions of size 1, as the keys of torch.func._random do.
inline int64_t count_keyed_dimensions(const at::Tensor& key, const at::Tensor& t) {
  int64_t dim_count = min(key.dim() - 1, t.dim());
  while (dim_count > 0 && key.size(dim_count - 1) == 1 &&
         key.sizes().slice(0, dim_count) != t.sizes().slice(0, dim_count))
    --dim_count;
  return dim_count;
}

}  // namespace gpurand::ops
