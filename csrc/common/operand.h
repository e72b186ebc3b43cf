// The per-element inputs of a sampler factory: their storage at run time, and their types at
// compile time.
#pragma once

#include "common/layout/tensor_layout.h"
#include "common/parameter_checks.h"

namespace gpurand {

// A scalar, or a tensor with one value for each output element.
struct Operand {
  enum Format : uint8_t { kScalar, kHalf, kBFloat16, kFloat, kDouble, kInt, kLong };

  const void* data = nullptr;
  double scalar = 0;
  Format format = kScalar;
  uint8_t bytes = 0;  // the element size of a tensor

  static Format get_format(Dtype dtype) {
    if (dtype.is_integer()) return dtype.bytes == 8 ? kLong : kInt;
    if (dtype.kind == Dtype::kBFloat) return kBFloat16;
    return dtype.bytes == 8 ? kDouble : dtype.bytes == 4 ? kFloat : kHalf;
  }

  // Returns this operand with `data` advanced by `first_offset` elements.
  Operand advance(int64_t first_offset) const {
    return {static_cast<const char*>(data) + first_offset * bytes, scalar, format, bytes};
  }

  // Calls visit(data) with a typed pointer to a floating-point tensor. The element type is
  // StaticType, or is selected by `format` if StaticType is void.
  template <class StaticType, class Visitor>
  GPURAND_FN void visit(const Visitor& visit) const {
    if constexpr (!std::is_void_v<StaticType>) {
      visit(static_cast<const StaticType*>(data));
    } else if (format == kFloat) {
      visit(static_cast<const float*>(data));
    } else if (format == kBFloat16) {
      visit(static_cast<const BFloat16*>(data));
    } else if (format == kHalf) {
      visit(static_cast<const Half*>(data));
    } else {
      visit(static_cast<const double*>(data));
    }
  }

  // Calls visit(read), where read(i) returns element i as an R. Supports every format.
  template <class R, class Visitor>
  GPURAND_FN void visit_reader(const Visitor& visit) const {
    if (format == kScalar) {
      visit([&](int64_t /*i*/) { return static_cast<R>(scalar); });
    } else if (format < kInt) {
      this->visit<void>([&](const auto* elements) GPURAND_INLINE_LAMBDA {
        visit([=](int64_t i) { return static_cast<R>(widen(elements[i])); });
      });
    } else {
      visit([&](int64_t i) {
        return static_cast<R>(convert_count_to_double(format == kInt
                                                          ? static_cast<const int32_t*>(data)[i]
                                                          : static_cast<const int64_t*>(data)[i]));
      });
    }
  }

  // For each i below `count`, sets out[i] to element `first_offset + i * stride`. Where
  // is_in_bounds(i) is false, a tensor is not read and out[i] is 1, which is a valid input of every
  // factory. Does not support integer tensors.
  template <class StaticType, class R, class Predicate>
  GPURAND_FN void load(int64_t first_offset, int64_t stride, int count,
                       const Predicate& is_in_bounds, R* out) const {
    if (std::is_void_v<StaticType> && format == kScalar) {
      for (int i = 0; i < count; ++i) out[i] = static_cast<R>(scalar);
      return;
    }
    visit<StaticType>([&](const auto* elements) GPURAND_INLINE_LAMBDA {
      const auto* source = elements + first_offset;
      for (int i = 0; i < count; ++i)
        out[i] = is_in_bounds(i) ? static_cast<R>(widen(source[i * stride])) : 1;
    });
  }
};

using Operands = Array<Operand, kMaxOperandCount>;

// The type and the number of a factory's per-element inputs. A sampler that is not a factory has
// none.
template <class Factory>
struct InputTraits {
  using Real = float;
  static constexpr int kCount = 0;
};

template <class Factory>
  requires requires { typename Factory::Inputs; }
struct InputTraits<Factory> {
  using Real = std::remove_extent_t<decltype(Factory::Inputs::elements)>;
  static constexpr int kCount = sizeof(typename Factory::Inputs) / sizeof(Real);
};

// The element type of input K if Factory fixes it at compile time, else void.
template <class Factory, int K>
struct StaticInputType {
  using Type = void;
};

template <class Factory>
  requires requires { typename Factory::FirstInput; }
struct StaticInputType<Factory, 0> {
  using Type = typename Factory::FirstInput;
};

}  // namespace gpurand
