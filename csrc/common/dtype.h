// A torch-free description of a dtype, dispatch from it to a C++ type, and the argument checks that
// depend on it.
#pragma once

#include <string_view>

#include "common/check.h"
#include "gpurand/detail/math/float_conversion.h"

namespace gpurand {

struct Dtype {
  enum Kind : uint8_t {
    kBool,
    kSigned,
    kUnsigned,
    kFloat,
    kBFloat,
    kFloat8E4M3,
    kFloat8E5M2,
    kOther
  };

  Kind kind;
  int bytes;     // of one element, or of one component of a complex element
  bool complex;  // a complex tensor is filled through its real view
  std::string_view name;
  bool saturates = false;  // whether torch's copy_ clamps an overflow to the maximum

  bool is_integer() const { return kind == kSigned || kind == kUnsigned; }
  bool is_float() const { return kind == kFloat || kind == kBFloat; }

  // The maximum value plus 1. Valid for bool and integer dtypes.
  Integer get_exclusive_max() const {
    return kind == kBool ? 2 : Integer{1} << (8 * bytes - (kind == kSigned ? 1 : 0));
  }
};

// Calls visit(T{}), where T is the floating-point type of `dtype`.
template <class Visitor>
auto visit_float(Dtype dtype, const Visitor& visit) {
  if (dtype.kind == Dtype::kBFloat) return visit(BFloat16{});
  if (dtype.bytes == 2) return visit(Half{});
  if (dtype.bytes == 4) return visit(float{});
  return visit(double{});
}

// Like visit_float, but does not call `visit` for float64.
void visit_up_to_float32(Dtype dtype, const auto& visit) {
  visit_float(dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) < 8) visit(T{});
  });
}

// Calls visit(T{}), where T is the unsigned integer as wide as `dtype`, so that dtypes of equal
// width share kernels.
template <class Visitor>
auto visit_unsigned_type(Dtype dtype, const Visitor& visit) {
  if (dtype.bytes == 1) return visit(uint8_t{});
  if (dtype.bytes == 2) return visit(uint16_t{});
  if (dtype.bytes == 4) return visit(uint32_t{});
  return visit(uint64_t{});
}

// Calls visit(one), where `one` is the bit pattern of 1 in `dtype`, as an unsigned integer.
void visit_bits_of_one(Dtype dtype, const auto& visit) {
  if (dtype.is_float()) {
    visit_float(dtype, [&]<class T>(T) { visit(bit_cast<Bits<T>>(round_to<T>(1))); });
  } else {
    visit_unsigned_type(dtype, [&]<class T>(T) { visit(T{1}); });
  }
}

inline void require_probability(double p) {
  require(0 <= p && p <= 1, "p must be in [0, 1], but is ", p);
}

inline void require_float_or_complex(Dtype dtype) {
  require(dtype.is_float(), "t must be float16, bfloat16, float32, float64 or complex, but is ",
          dtype.name);
}

inline void require_real_float(Dtype dtype, const char* name = "t") {
  require(dtype.is_float() && !dtype.complex, name,
          " must be float16, bfloat16, float32 or float64, but is ", dtype.name);
}

// Checks that `value`, the parameter `name`, is finite in the floating-point type `dtype`.
inline void require_representable(const char* name, double value, Dtype dtype) {
  const double max_finite = visit_float(dtype, []<class T>(T) { return get_max_finite<T>(); });
  require(std::fabs(value) <= max_finite, name, " must be a finite number within +-", max_finite,
          " for ", dtype.name, ", but is ", value);
}

inline void require_scale(const char* name, double value, Dtype dtype) {
  require_representable(name, value, dtype);
  require(value >= 0, name, " must not be negative, but is ", value);
}

}  // namespace gpurand
