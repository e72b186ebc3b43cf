// Validates global_shape and global_offset, and derives them from portable mode's state.
#include "extension/runtime/sharding.h"

#include "extension/runtime/override_state.h"
#include "gpurand/stream.h"

namespace gpurand::ops {

void check_shard_is_complete(const std::optional<at::DimVector>& global_shape,
                             const std::optional<at::DimVector>& global_offset) {
  require(global_shape.has_value() == global_offset.has_value(),
          "global_shape and global_offset must be passed together, but ",
          global_shape ? "global_offset" : "global_shape", " is None");
}

void check_shard(const FillRequest& request, at::IntArrayRef global_shape,
                 at::IntArrayRef global_offset) {
  const auto sizes = request.t.sizes();
  require(global_shape.size() == sizes.size() && global_offset.size() == sizes.size(),
          "global_shape and global_offset need one entry for each of ", request.tensor_name, "'s ",
          sizes.size(), " dimensions, but are ", global_shape, " and ", global_offset);
  double element_count = request.t.is_complex() ? 2 : 1;
  for (size_t i = 0; i < sizes.size(); ++i) {
    require(global_shape[i] >= sizes[i] && 0 <= global_offset[i] &&
                global_offset[i] <= global_shape[i] - sizes[i],
            request.tensor_name, " of shape ", sizes, " at global_offset ", global_offset,
            " must be inside global_shape ", global_shape);
    element_count *= static_cast<double>(global_shape[i]);
  }
  require(element_count <= PortableStream::kMaxElements,
          "global_shape must have at most 2^49 elements, but is ", global_shape);
}

void apply_batch_shard(FillRequest& request, int64_t non_batch_dim_count) {
  const PortableState state = get_portable_state();
  if (!state.is_batch_sharded() || request.key.defined() ||
      request.t.dim() <= non_batch_dim_count || !has_data(request.t))
    return;
  at::DimVector& global_shape = request.global_shape.emplace(request.t.sizes());
  at::DimVector& global_offset = request.global_offset.emplace(global_shape.size());
  global_offset[0] = global_shape[0] * state.rank;
  global_shape[0] *= state.world_size;
  check_shard(request, global_shape, global_offset);
}

}  // namespace gpurand::ops
