// The location of a tensor's elements in memory, in the random stream, in the key array and in each
// operand.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "common/check.h"
#include "common/interrupt.h"
#include "gpurand/config.h"

namespace gpurand {

inline constexpr int kMaxOperandCount = 3;

// An offset or stride in each operand, in elements.
struct OperandOffsets {
  int64_t values[kMaxOperandCount];

  GPURAND_FN OperandOffsets operator+(const OperandOffsets& other) const {
    return {values[0] + other.values[0], values[1] + other.values[1], values[2] + other.values[2]};
  }
  GPURAND_FN OperandOffsets operator*(int64_t n) const {
    return {values[0] * n, values[1] * n, values[2] * n};
  }
  bool operator==(const OperandOffsets&) const = default;
};

// The offsets of one element, or the strides of one dimension. This struct and Dimension have no
// default member initializers, because clearing a whole TensorLayout measurably slows a small fill.
struct ElementOffsets {
  int64_t memory;  // in elements
  int64_t index;   // stream index: row-major in the global tensor, or in one key's slice of it
  int64_t key;     // the index in the KeySource
  OperandOffsets operands;

  GPURAND_FN ElementOffsets operator+(const ElementOffsets& other) const {
    return {memory + other.memory, index + other.index, key + other.key, operands + other.operands};
  }
  GPURAND_FN ElementOffsets operator*(int64_t n) const {
    return {memory * n, index * n, key * n, operands * n};
  }
  bool operator==(const ElementOffsets&) const = default;
};

struct Dimension {
  int64_t size;
  ElementOffsets step;
};

// Sizes and strides, with the fastest-varying dimension first. No dimension has size 1, and no two
// adjacent dimensions can be merged.
class TensorLayout {
 public:
  static constexpr int kMaxDimensionCount = 32;

  ElementOffsets origin{};  // the offsets of the first element

  // Copies only the dimensions in use.
  TensorLayout() = default;
  TensorLayout(const TensorLayout& other) : origin(other.origin), count_(other.count_) {
    std::copy_n(other.dims_, count_, dims_);
  }
  TensorLayout& operator=(const TensorLayout&) = delete;

  // Appends `dim` as the slowest dimension, or merges it into the previous one if the strides
  // allow.
  void push(const Dimension& dim) {
    if (dim.size == 1) return;
    if (count_ > 0 && dims_[count_ - 1].step * dims_[count_ - 1].size == dim.step) {
      dims_[count_ - 1].size *= dim.size;
      return;
    }
    require(count_ < kMaxDimensionCount, "a tensor must have at most ", kMaxDimensionCount,
            " dimensions longer than 1 after contiguous ones are merged, but has more");
    dims_[count_++] = dim;
  }

  std::span<const Dimension> dims() const { return {dims_, static_cast<size_t>(count_)}; }

  int64_t numel() const {
    int64_t count = 1;
    for (const Dimension& dim : dims()) count *= dim.size;
    return count;
  }

  // The maximum memory offset of an element, relative to `origin`.
  int64_t get_max_offset() const {
    int64_t offset = 0;
    for (const Dimension& dim : dims()) offset += (dim.size - 1) * dim.step.memory;
    return offset;
  }

  bool is_contiguous() const { return count_ == 0 || (count_ == 1 && dims_[0].step.memory == 1); }

  // Returns the same elements, with the dimensions sorted by ascending memory stride.
  TensorLayout sort_by_memory_stride() const {
    TensorLayout sorted = *this;
    std::sort(sorted.dims_, sorted.dims_ + count_,
              [](const Dimension& a, const Dimension& b) { return a.step.memory < b.step.memory; });
    return sorted;
  }

  // Returns only the memory strides, sorted and merged in the order in which ATen's kernels
  // iterate.
  TensorLayout merge_in_memory_order() const {
    const TensorLayout sorted = sort_by_memory_stride();
    TensorLayout merged;
    for (const Dimension& dim : sorted.dims()) merged.push({dim.size, {.memory = dim.step.memory}});
    return merged;
  }

  // Returns the layout of a dense buffer at offset 0 with the same memory order.
  TensorLayout remove_gaps() const {
    return assign_dense_strides([&](const Dimension& dim, const Dimension& other) {
      return other.step.memory < dim.step.memory;
    });
  }

  // Returns a layout in which each element's memory offset is its linear index. Stream runs that
  // only the memory strides separated are merged.
  TensorLayout use_linear_offsets() const {
    return assign_dense_strides(
        [](const Dimension& dim, const Dimension& other) { return &other < &dim; });
  }

  // Whether two elements share an address. The dimensions must be sorted by memory stride.
  bool has_internal_overlap() const {
    if (count_ == 0) return false;
    const TensorLayout inner = narrow_slowest_dimension(0, 1);
    if (dims_[count_ - 1].step.memory > inner.get_max_offset()) return inner.has_internal_overlap();
    if (numel() > get_max_offset() + 1) return true;
    // The dimensions interleave, which only as_strided produces. Detecting a collision requires
    // enumerating the elements.
    std::vector<bool> is_occupied(get_max_offset() + 1);
    for (int64_t element = 0; element < numel(); ++element) {
      if ((element + 1) % kValuesPerPoll == 0) poll_interrupt();
      int64_t offset = 0;
      int64_t remaining_index = element;
      for (const Dimension& dim : dims())
        offset +=
            std::exchange(remaining_index, remaining_index / dim.size) % dim.size * dim.step.memory;
      if (is_occupied[offset]) return true;
      is_occupied[offset] = true;
    }
    return false;
  }

  // Calls visit(chunk) for sub-layouts of at most `max_numel` elements that cover this layout. The
  // default allows 32-bit indexing.
  void for_each_32bit_chunk(const auto& visit, int64_t max_numel = int64_t{1} << 30) const {
    if (numel() <= max_numel) return visit(*this);
    const int64_t size = dims_[count_ - 1].size;
    // Split at a multiple of 16, because ATen's CPU normal_ generates groups of 16 values.
    const int64_t half = size < 64 ? size / 2 : size / 32 * 16;
    narrow_slowest_dimension(0, half).for_each_32bit_chunk(visit, max_numel);
    narrow_slowest_dimension(half, size - half).for_each_32bit_chunk(visit, max_numel);
  }

 private:
  // Returns a dense layout at offset 0, in which `dim` has a larger memory stride than `other` if
  // is_slower(dim, other).
  template <class Compare>
  TensorLayout assign_dense_strides(const Compare& is_slower) const {
    TensorLayout dense;
    dense.origin = origin;
    dense.origin.memory = 0;
    for (const Dimension& dim : dims()) {
      ElementOffsets step = dim.step;
      step.memory = 1;
      for (const Dimension& other : dims()) step.memory *= is_slower(dim, other) ? other.size : 1;
      dense.push({dim.size, step});
    }
    return dense;
  }

  // Restricts the slowest dimension to [start, start + size).
  TensorLayout narrow_slowest_dimension(int64_t start, int64_t size) const {
    TensorLayout narrowed = *this;
    const ElementOffsets step = dims_[--narrowed.count_].step;
    narrowed.origin = origin + step * start;
    narrowed.push({size, step});
    return narrowed;
  }

  int count_ = 0;
  Dimension dims_[kMaxDimensionCount];
};

}  // namespace gpurand
