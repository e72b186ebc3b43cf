// Validation of distribution parameters. The host checks the values that it can read; a kernel
// asserts on those in GPU memory.
#pragma once

#include <cmath>
#include <optional>
#include <string_view>

#include "common/dtype.h"
#include "gpurand/detail/value_range.h"

namespace gpurand {

// The range of parameter values that a call accepts.
enum class ParameterRange : uint8_t {
  kDocumented,  // the range that gpurand's API documents
  kAten,        // all that ATen's op accepts; portable mode uses it for ATen's ops
};

// Converts `n` so that a value above 2^53 stays above 2^53, and so fails a range check. Rounding to
// nearest would turn 2^53 + 1 into 2^53.
GPURAND_FN double convert_count_to_double(int64_t n) {
  return static_cast<double>(n == (int64_t{1} << 53) + 1 ? n + 1 : n);
}

// The maximum count that an output of `dtype` can store, or infinity if the dtype imposes no limit
// (floating-point and 64-bit types).
inline double get_max_count(Dtype dtype) {
  if (!dtype.is_integer() || dtype.bytes == 8) return INFINITY;
  return static_cast<double>(dtype.get_exclusive_max() - 1);
}

// A parameter for which a scalar can select a specialized sampler.
struct ScalarOrTensor {
  Dtype dtype;
  std::optional<double> scalar;
};

// The minimum and maximum of one per-element input, as read by the host.
struct ParameterBounds {
  const char* name = nullptr;  // null if the host cannot read the values
  double min_value = 0, max_value = 0;
  bool are_integers = true;  // computed only for a count parameter

  // Checks that both bounds are in `range`. Pass `dtype_name` if the range depends on the dtype.
  void require_in(ValueRange<> range, std::string_view dtype_name = {}) const {
    if (name == nullptr) return;
    for (const double value : {min_value, max_value}) {
      require(range.contains(value), name, " must be in [", range.min_value, ", ", range.max_value,
              "]", dtype_name.empty() ? "" : " for ", dtype_name, ", but is ", value);
    }
  }
};

// Checks the value of a scalar `alpha` only. NaN and infinities in a tensor propagate to the
// result, as those in t do.
inline void require_alpha(const ScalarOrTensor& alpha, Dtype dtype) {
  require_real_float(alpha.dtype, "alpha");
  const double max_finite = dtype.bytes == 8 ? get_max_finite<double>() : get_max_finite<float>();
  require(std::fabs(alpha.scalar.value_or(0)) <= max_finite,
          "alpha must be a finite number within +-", max_finite, " for ", dtype.name, ", but is ",
          alpha.scalar.value_or(0));
}

inline void require_count_output_dtype(Dtype dtype) {
  require(dtype.is_integer() || (dtype.is_float() && !dtype.complex),
          "t must be of an integer or a real float type, but is ", dtype.name);
}

inline void require_parameter_dtype(Dtype dtype, const char* name) {
  require(
      (dtype.is_float() && !dtype.complex) || (dtype.kind == Dtype::kSigned && dtype.bytes >= 4),
      name, " must be float16, bfloat16, float32, float64, int32 or int64, but is ", dtype.name);
}

}  // namespace gpurand
