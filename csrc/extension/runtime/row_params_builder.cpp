// Validates the arguments that the row ops share, and builds their RowLayout.
#include "extension/runtime/row_params_builder.h"

#include <c10/util/accumulate.h>

#include "extension/runtime/sharding.h"
#include "extension/tensor/layout_conversion.h"

namespace gpurand::ops {

at::Tensor allocate_row_result(const at::Tensor& t,
                               const std::optional<c10::SymInt>& values_per_row) {
  c10::SymDimVector sizes(t.sym_sizes().slice(0, t.dim() - 1));
  if (values_per_row) sizes.push_back(*values_per_row);
  return t.new_empty_symint(sizes, t.options().dtype(at::kLong));
}

void check_row_length(const at::Tensor& t, const char* name) {
  require(0 < t.size(-1) && t.size(-1) <= int64_t{1} << 33, "the rows of ", name,
          " must have from 1 to 2^33 elements, but have ", t.size(-1));
}

RowParamsBuilder::RowParamsBuilder(const at::Tensor& t, const Arguments& arguments) : request_{t} {
  const char* name = arguments.get_tensor_name();
  check_layout(t, name);
  if (has_tensor_data()) Backend::check_device(t.device());
  require(t.dim() > 0, name, " must have at least one dimension, but is 0-dim");
  arguments.read_keywords(request_);
  const at::Tensor& key = request_.key;
  check_key_source(key, request_.generator, t);
  check_row_keys(key, t, name);
  check_keywords(request_, {EngineSpec::kPortable});
  apply_batch_shard(request_, /*non_batch_dim_count=*/1);
  if (!has_static_sizes(t)) return;
  const int64_t row_count = c10::multiply_integers(t.sizes().slice(0, t.dim() - 1));
  require(row_count < INT32_MAX, name, " must have fewer than 2^31 - 1 rows, but has ", row_count);
}

int64_t RowParamsBuilder::get_global_length() const {
  return request_.global_shape ? request_.global_shape->back() : request_.t.size(-1);
}

RowLayout RowParamsBuilder::make_row_layout(const Backend& backend) {
  const at::Tensor& t = request_.t;
  keys_ = KeyResolver(request_.key, request_.generator, t, backend);
  TensorLayout layout;
  push_stream_dimensions(layout, request_, keys_.get_tensor(), t.dim() - 1, /*component_count=*/1,
                         [](int64_t /*dim*/) { return OperandOffsets{}; });
  const auto row_count = static_cast<uint32_t>(layout.numel());
  return {const_cast<void*>(t.const_data_ptr()),
          t.size(-1),
          t.stride(-1),
          request_.global_offset ? request_.global_offset->back() : 0,
          get_global_length(),
          row_count,
          keys_.get_source(),
          layout.origin,
          row_count > 0 ? make_offset_calculator(layout) : OffsetCalculator<ElementOffsets>()};
}

}  // namespace gpurand::ops
