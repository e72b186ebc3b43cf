// The arguments of a fill, as the extension passes them to a backend.
#pragma once

#include "common/operand.h"
#include "common/specs/catalog.h"

namespace gpurand {

// A fill of the elements of `data` that `shape` describes. There is at least one element.
struct FillParams {
  const DistributionSpec& distribution;
  Dtype dtype;
  void* data;
  const TensorLayout& shape;
  Operands operands{};
  ParameterRange parameter_range = ParameterRange::kDocumented;
};

}  // namespace gpurand
