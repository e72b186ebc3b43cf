// Locates a shard in its global tensor, and so in the portable stream.
#pragma once

#include "extension/runtime/fill_request.h"
#include "extension/tensor/layout_conversion.h"

namespace gpurand::ops {

// Throws if only one of the two is present.
void check_shard_is_complete(const std::optional<at::DimVector>& global_shape,
                             const std::optional<at::DimVector>& global_offset);

// Throws unless request.t at `global_offset` is inside `global_shape`, and the stream can index it.
void check_shard(const FillRequest& request, at::IntArrayRef global_shape,
                 at::IntArrayRef global_offset);

// Under use_portable(part=...), makes a validated request without a key this rank's shard along
// dimension 0. The last `non_batch_dim_count` dimensions are never the batch dimension.
void apply_batch_shard(FillRequest& request, int64_t non_batch_dim_count = 0);

// Appends the first `dim_count` dimensions of request.t to `layout`, innermost first. A dimension
// with a key for each index steps through `keys`, which may be undefined. The others step through
// the stream in the global tensor's row-major order, by `component_count` indices for each element.
// get_operand_strides(dim) returns the OperandOffsets of one step along `dim`.
void push_stream_dimensions(TensorLayout& layout, const FillRequest& request,
                            const at::Tensor& keys, int64_t dim_count, int64_t component_count,
                            const auto& get_operand_strides) {
  const at::Tensor& t = request.t;
  const at::IntArrayRef global_shape = request.global_shape ? *request.global_shape : t.sizes();
  const int64_t keyed_dim_count = keys.defined() ? count_keyed_dimensions(keys, t) : 0;
  int64_t index_stride = component_count;
  for (int64_t dim = dim_count - 1; dim >= 0; --dim) {
    const bool is_keyed = dim < keyed_dim_count;
    layout.push({t.size(dim),
                 {.memory = t.stride(dim) * component_count,
                  .index = is_keyed ? 0 : index_stride,
                  .key = is_keyed ? keys.stride(dim) : 0,
                  .operands = get_operand_strides(dim)}});
    if (is_keyed) continue;
    if (request.global_offset) layout.origin.index += (*request.global_offset)[dim] * index_stride;
    index_stride *= global_shape[dim];
  }
}

}  // namespace gpurand::ops
