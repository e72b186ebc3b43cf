// Converts a linear index to strided offsets without hardware division.
#pragma once

#include <bit>

#include "common/layout/tensor_layout.h"
#include "gpurand/detail/math/bit_operations.h"

namespace gpurand {

// Divides integers below 2^31 by a multiplication and a shift (Granlund and Montgomery, 1994).
class IntDivider {
 public:
  IntDivider() = default;  // if value-initialized, divide() returns 0

  // `divisor` must be at least 2.
  explicit IntDivider(int64_t divisor)
      : shift_(std::bit_width(static_cast<uint64_t>(divisor - 1)) - 1),
        magic_(static_cast<uint32_t>(((uint64_t{1} << (32 + shift_)) + divisor - 1) / divisor)) {}

  GPURAND_FN uint32_t divide(uint32_t dividend) const {
    return multiply_high(dividend, magic_) >> shift_;
  }

 private:
  uint32_t shift_, magic_;
};

// Computes the sum over dimensions of coordinate[d] * step[d] for a linear index.
//
// With q[0] = linear_index and q[d] = q[d - 1] / size[d - 1], the sum equals
//
//   q[0] * step[0] + sum over d >= 1 of q[d] * (step[d] - size[d - 1] * step[d - 1]),
//
// which needs no remainders.
template <class Step>
class OffsetCalculator {
 public:
  OffsetCalculator() { carry_terms_[0] = {}; }

  // Appends a dimension. The fastest-varying dimension is pushed first.
  void push(int64_t size, const Step& step) {
    if (last_size_ == 0) {
      first_step_ = step;
    } else {
      carry_terms_[count_++] = {IntDivider(last_size_), Step(step + last_step_ * -last_size_)};
    }
    last_size_ = size;
    last_step_ = step;
  }

  GPURAND_FN Step compute_offsets(uint32_t linear_index) const {
    uint32_t quotient = carry_terms_[0].divisor.divide(linear_index);
    Step sum = first_step_ * linear_index + carry_terms_[0].step * quotient;
    GPURAND_NO_UNROLL
    for (int i = 1; i < count_; ++i) {
      quotient = carry_terms_[i].divisor.divide(quotient);
      sum = sum + carry_terms_[i].step * quotient;
    }
    return sum;
  }

 private:
  // The term of dimension d >= 1 in the sum: size[d - 1], and the coefficient of q[d].
  struct CarryTerm {
    IntDivider divisor;
    Step step;
  };

  Step first_step_{}, last_step_{};
  int64_t last_size_ = 0;
  int count_ = 0;
  // Unused terms stay uninitialized, because clearing them measurably slows a small fill. A union
  // is copied as its object representation, so a copy never reads an indeterminate CarryTerm.
  union {
    CarryTerm carry_terms_[TensorLayout::kMaxDimensionCount];
  };
};

// Maps an element's linear index in `layout` to its memory offset. With an unsigned Offset,
// intermediate values may wrap; the result is correct if it fits.
template <class Offset = int64_t>
OffsetCalculator<Offset> make_memory_offset_calculator(const TensorLayout& layout) {
  OffsetCalculator<Offset> offsets;
  for (const Dimension& dim : layout.dims())
    offsets.push(dim.size, static_cast<Offset>(dim.step.memory));
  return offsets;
}

// Maps an element's linear index in `layout` to its ElementOffsets, relative to layout.origin.
inline OffsetCalculator<ElementOffsets> make_offset_calculator(const TensorLayout& layout) {
  OffsetCalculator<ElementOffsets> offsets;
  for (const Dimension& dim : layout.dims()) offsets.push(dim.size, dim.step);
  return offsets;
}

}  // namespace gpurand
