// The output of a rejection sampler, whose dtype is known only at run time.
#pragma once

#include "common/dtype.h"
#include "gpurand/detail/rejection.h"

namespace gpurand {

// Dispatches on the dtype at each store, which costs little compared with rejection sampling.
struct OutputTensor {
  void* data;
  Dtype::Kind kind;
  int bytes;

  // Calls visit(data) with a typed pointer. The dtype must be one that a sampler with this Value
  // type supports.
  template <class Value, class Visitor>
  GPURAND_FN void visit(const Visitor& visit) const {
    constexpr bool kIsCount = std::is_same_v<Value, SplitCount>;
    if (std::is_same_v<Value, double>) return visit(static_cast<double*>(data));
    if (kind == Dtype::kFloat && bytes == 4) return visit(static_cast<float*>(data));
    if constexpr (kIsCount) {
      if (kind == Dtype::kFloat && bytes == 8) return visit(static_cast<double*>(data));
      if (bytes == 8) return visit(static_cast<uint64_t*>(data));
      if (bytes == 4) return visit(static_cast<uint32_t*>(data));
      if (bytes == 1) return visit(static_cast<uint8_t*>(data));
      if (kind <= Dtype::kUnsigned) return visit(static_cast<uint16_t*>(data));
    }
    kind == Dtype::kFloat ? visit(static_cast<Half*>(data)) : visit(static_cast<BFloat16*>(data));
  }
};

}  // namespace gpurand
