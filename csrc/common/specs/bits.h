// Validates the parameters of bits_, and constructs the sampler by element width and p.
#pragma once

#include "common/dtype.h"
#include "gpurand/distributions/bits.h"

namespace gpurand {

struct BitsSpec {
  double p;

  void check(Dtype dtype) const {
    require(dtype.is_integer(), "t must be of an integer type, but is ", dtype.name);
    require_probability(p);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    visit_unsigned_type(
        dtype, [&]<class T>(T) { p == 0.5 ? run(UniformBits<T>{}) : run(PortableBits<T>(p)); });
  }
};

}  // namespace gpurand
