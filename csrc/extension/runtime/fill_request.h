// The parsed arguments of one fill.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include "common/layout/tensor_layout.h"
#include "common/specs/catalog.h"
#include "extension/tensor/tensor_utils.h"

namespace gpurand::ops {

// A parameter that may have a separate value for each element.
struct Input {
  const char* name;
  at::Tensor tensor;  // undefined for a scalar
  double scalar = 0;
  bool is_first_tensor = false;  // whether it is the op's first argument, which an update writes
};

struct FillRequest {
  const at::Tensor& t;  // the output, which must outlive the request
  DistributionSpec distribution;
  std::optional<at::Generator> generator;
  at::Tensor key;  // undefined if there is none
  std::optional<std::string_view> engine;
  std::optional<at::DimVector> global_shape, global_offset;
  c10::SmallVector<Input, kMaxOperandCount> inputs;
  const char* tensor_name = "t";  // the op's first parameter, for error messages
};

}  // namespace gpurand::ops
