// One row of logits or weights, and the Gumbel noise of its tokens. A token is a column index.
//
// The row is read in groups of 8 tokens whose first stream index is a multiple of 8, so that the
// raw bits of a group are two whole Philox blocks. The first and last groups may extend outside the
// row.
#pragma once

#include <limits>

#include "common/layout/row_layout.h"
#include "common/operand.h"
#include "gpurand/detail/vector_access.h"
#include "gpurand/distributions/gumbel.h"

namespace gpurand {

template <class R>
struct LogitRow {
  static constexpr int kGroupSize = 8;
  static constexpr R kInfinity = INFINITY, kLowest = -std::numeric_limits<R>::max();
  using Values = Array<R, kGroupSize>;
  using RawBitsArray = Array<uint32_t, kGroupSize>;

  Operand source;
  int64_t memory, stride, length;  // `memory` is the offset of token 0, in elements
  PortableStream stream;
  uint64_t first_group;               // the stream index of group 0, divided by 8
  int alignment_offset, group_count;  // token 0 is element `alignment_offset` of group 0
  // The range of groups that are inside the row, contiguous and 16-byte aligned.
  int first_vectorized_group, vectorized_group_count;
  bool are_weights;

  GPURAND_FN LogitRow(const RowLayout& rows, uint32_t row_index, Operand::Format format,
                      bool are_weights)
      : source{rows.data, 0, format},
        stride(rows.stride),
        length(rows.length),
        are_weights(are_weights) {
    const Row row = rows[row_index];
    const uint64_t stream_index = row.index * rows.global_length + rows.first_column;
    memory = row.memory;
    stream = row.stream;
    first_group = stream_index / kGroupSize;
    alignment_offset = static_cast<int>(stream_index % kGroupSize);
    group_count = static_cast<int>(ceil_div(alignment_offset + length, kGroupSize));
    first_vectorized_group = alignment_offset > 0 ? 1 : 0;
    vectorized_group_count = 0;
    visit_data([&](const auto* data) {
      constexpr int kVectorSize = 16 / sizeof *data;
      if (stride == 1 &&
          get_misalignment<kVectorSize>(data + memory) == alignment_offset % kVectorSize)
        vectorized_group_count = max(
            static_cast<int>((alignment_offset + length) / kGroupSize) - first_vectorized_group, 0);
    });
  }

  // The value of a token that cannot be sampled.
  GPURAND_FN R get_masked_value() const { return are_weights ? 0 : -kInfinity; }
  // The minimum value of a token that can be sampled.
  GPURAND_FN R get_min_unmasked_value() const { return are_weights ? R(kMinPositive<R>) : kLowest; }

  // The number of high bits of an R that distinguish the values of the source format.
  GPURAND_FN int get_significant_bit_count() const {
    return source.format == Operand::kBFloat16 ? 16
           : source.format == Operand::kHalf   ? 19
                                               : 8 * static_cast<int>(sizeof(R));
  }

  // The token at element `i` of `group`. It may be outside the row.
  GPURAND_FN int64_t get_token(int group, int i) const {
    return int64_t{group} * kGroupSize + (i - alignment_offset);
  }

  GPURAND_FN bool contains(int group, int i) const {
    return static_cast<uint64_t>(get_token(group, i)) < static_cast<uint64_t>(length);
  }

  GPURAND_FN R operator[](int64_t token) const {
    R value = 0;
    visit_data([&](const auto* data) { value = widen(data[memory + token * stride]); });
    return value;
  }

  // Loads `group`. Elements outside the row are get_masked_value(). If `prefetch_distance` is
  // positive, also prefetches group + prefetch_distance.
  GPURAND_FN Values load(int group, int prefetch_distance = 0) const {
    Values values;
    visit_data([&](const auto* data) GPURAND_INLINE_LAMBDA {
      using Element = std::remove_cvref_t<decltype(*data)>;
      if (is_vectorized(group)) {
        const auto* address = data + (memory - alignment_offset + int64_t{group} * kGroupSize);
        if (prefetch_distance > 0 && is_vectorized(group + prefetch_distance))
          prefetch(address + prefetch_distance * kGroupSize);
        const auto elements =
            bit_cast<Array<Element, kGroupSize>>(load_vectorized<kGroupSize>(address));
        GPURAND_UNROLL
        for (int i = 0; i < kGroupSize; ++i) values[i] = widen(elements[i]);
        return;
      }
      const int64_t first_token = get_token(group, 0);
      // The offset may be outside the allocation, so it is added to `data` only at a load.
      int64_t offset = memory + first_token * stride;
      const uint32_t in_bounds_mask = make_range_mask<kGroupSize>(
          first_token < 0 ? alignment_offset : 0,
          static_cast<int>(min<int64_t>(length - first_token, kGroupSize)));
      GPURAND_UNROLL
      for (int i = 0; i < kGroupSize; ++i, offset += stride)
        values[i] = in_bounds_mask >> i & 1 ? widen(data[offset]) : get_masked_value();
    });
    return values;
  }

  // Calls visit(group, values) for the groups in [begin, end) that belong to this thread. Groups
  // are assigned round-robin to the threads of `thread_group`.
  template <class ThreadGroup, class Visitor>
  GPURAND_FN void for_each_group(const ThreadGroup& thread_group, int begin, int end,
                                 const Visitor& visit) const {
    GPURAND_NO_UNROLL
    for (int group = begin + thread_group.get_thread_rank(), iteration = 0; group < end;
         group += thread_group.size(), ++iteration) {
      if (thread_group.is_filtered_out(iteration)) continue;
      visit(group, load(group, 2 * thread_group.size()));
    }
  }

  GPURAND_FN static R reduce_max(const Values& values) {
    const auto max_of_four = [&](int i) {
      return max(max(values[i], values[i + 1]), max(values[i + 2], values[i + 3]));
    };
    return max(max_of_four(0), max_of_four(4));
  }

  // Whether `values` contains no NaN, +inf or negative weight.
  GPURAND_FN bool are_valid(const Values& values) const {
    bool is_valid = reduce_max(values) < kInfinity;
    GPURAND_UNROLL
    for (const R value : values.elements) is_valid &= value >= get_masked_value();
    return is_valid;
  }

  GPURAND_FN RawBitsArray generate_raw_bits(int group) const {
    return generate_raw_bits_at<RawBitsArray>(stream, first_group + group);
  }

  // The float32 value that gumbel_ generates for element `i` of `group`, whose raw bits are
  // `raw_bits`.
  GPURAND_FN float sample_gumbel(int group, int i, uint32_t raw_bits) const {
    return sample_with_fallback(InverseCdf<StandardGumbel, float>(0, 1),
                                Array<uint32_t, 1>{raw_bits}, stream,
                                [&](int) { return (first_group + group) * kGroupSize + i; })[0];
  }

  // The logit of `value`, which must be at least get_min_unmasked_value().
  GPURAND_FN R compute_logit(R value) const {
    if (!are_weights) return value;
    constexpr R kLogOfPrescale = R(64 * std::numbers::ln2);
    const bool is_tiny = value < R(0x1p-100);  // portable_log does not support subnormals
    return portable_log(is_tiny ? value * R(0x1p64) : value) - (is_tiny ? kLogOfPrescale : 0);
  }

 private:
  GPURAND_FN bool is_vectorized(int group) const {
    return static_cast<unsigned>(group - first_vectorized_group) <
           static_cast<unsigned>(vectorized_group_count);
  }

  // Calls visit(data) with a typed pointer. R is double if and only if the source is float64.
  template <class Visitor>
  GPURAND_FN void visit_data(const Visitor& visit) const {
    source.visit<std::conditional_t<sizeof(R) == 8, double, void>>([&](const auto* data) {
      if constexpr (sizeof *data <= sizeof(R)) {
        visit(data);
      } else {
        __builtin_unreachable();
      }
    });
  }
};

}  // namespace gpurand
