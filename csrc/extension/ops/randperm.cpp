// Validates the output's dtype and row length, and runs the backend's permutation kernel.
#include "extension/ops/randperm.h"

#include "extension/runtime/row_params_builder.h"

namespace gpurand::ops {

c10::IValue run_randperm(const Arguments& arguments) {
  check_tensor(arguments.get_first().toTensor());
  at::Tensor t = get_output_tensor(arguments.get_op_info(), arguments.get_first().toTensor());
  RowParamsBuilder builder(t, arguments);
  if (t.scalar_type() != at::kInt && t.scalar_type() != at::kLong)
    throw_invalid_argument("t must be int32 or int64, but is ", get_dtype(t).name);
  if (!has_static_sizes(t)) return t;
  require(t.scalar_type() == at::kLong || builder.get_global_length() <= int64_t{1} << 31,
          "an int32 permutation must have at most 2^31 elements, but has ",
          builder.get_global_length());
  if (!builder.has_tensor_data()) return t;
  const Backend backend(t.device());
  RowLayout rows = builder.make_row_layout(backend);
  rows.data = t.mutable_data_ptr();
  if (t.numel() > 0) backend.permute({rows, static_cast<int>(t.element_size())});
  return t;
}

}  // namespace gpurand::ops
