// Writers that store a batch of values in a tensor. Both have two operations on a run of up to
// kBatchSize values:
// - store_values(first, count, values) copies the run from `values`.
// - write_values(first, count, compute) calls compute(out) to produce the run. `out` points into
//   the tensor if the run is contiguous, and otherwise to a temporary buffer.
//
// Value determines only the element size: `compute` may store any type of that size, such as float
// for uint32_t. The writers therefore access values only through memcpy.
#pragma once

#include <cstddef>

#include "common/layout/offset_calculator.h"
#include "cpu/simd/sample_loop.h"

namespace gpurand::cpu {

// Untyped storage for kBatchSize values that have the size of Value.
template <class Value>
struct ValueBuffer {
  alignas(Value) std::byte bytes[kBatchSize * sizeof(Value)];

  Value* data() { return reinterpret_cast<Value*>(bytes); }
};

// Writes runs whose elements are `stride` apart. `first` is the memory offset of a run.
template <class Value>
struct StridedWriter {
  Value* data;
  int64_t stride;

  void store_values(int64_t first, int count, const Value* values) const {
    if (stride == 1 && count > 8) {
      memcpy(data + first, values, count * sizeof(Value));
    } else {
      const auto [out, local_stride] = std::pair(data + first, stride);
      for (int i = 0; i < count; ++i) memcpy(out + i * local_stride, values + i, sizeof(Value));
    }
  }

  void write_values(int64_t first, int count, const auto& compute) const {
    if (stride == 1) return compute(data + first);
    ValueBuffer<Value> buffer;
    compute(buffer.data());
    store_values(first, count, buffer.data());
  }
};

// Writes runs of elements that are consecutive in the iteration order of `layout`. `first` is the
// linear index of a run's first element.
template <class Value>
class LayoutWriter {
 public:
  LayoutWriter(void* data, const TensorLayout& layout)
      : inner_dimension_(layout.dims().empty() ? Dimension{1, {.memory = 1}} : layout.dims()[0]),
        row_writer_{static_cast<Value*>(data) + layout.origin.memory, inner_dimension_.step.memory},
        offset_calculator_(make_memory_offset_calculator(layout)) {}

  void store_values(uint32_t first, int count, const Value* values) const {
    int64_t remaining_in_row = count_remaining_in_row(first);
    for (int stored_count = 0; stored_count < count; remaining_in_row = inner_dimension_.size) {
      const auto run_length =
          static_cast<int>(min<int64_t>(remaining_in_row, count - stored_count));
      row_writer_.store_values(offset_calculator_.compute_offsets(first + stored_count), run_length,
                               values + stored_count);
      stored_count += run_length;
    }
  }

  void write_values(uint32_t first, int count, const auto& compute) const {
    if (count <= count_remaining_in_row(first))
      return row_writer_.write_values(offset_calculator_.compute_offsets(first), count, compute);
    ValueBuffer<Value> buffer;
    compute(buffer.data());
    store_values(first, count, buffer.data());
  }

 private:
  // Returns the number of elements from linear index `first` to the end of its innermost row.
  int64_t count_remaining_in_row(uint32_t first) const {
    return inner_dimension_.size - first % inner_dimension_.size;
  }

  Dimension inner_dimension_;
  StridedWriter<Value> row_writer_;
  OffsetCalculator<int64_t> offset_calculator_;
};

}  // namespace gpurand::cpu
