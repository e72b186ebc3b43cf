// Divides a tensor into segments, the work items of a portable fill.
//
// A stream run is a maximal sequence of elements with one key and consecutive stream indices. A
// segment is a fixed-size, aligned range of stream indices that overlaps one run.
#pragma once

#include "common/layout/offset_calculator.h"

namespace gpurand {

// Element i of a segment is at base + Segments::step() * i. Only the elements in [begin, end)
// belong to the tensor, and that range may be empty.
struct Segment {
  ElementOffsets base;
  int begin, end;

  // The stream index of element 0 modulo `vector_size`, which must be a power of two.
  GPURAND_FN int get_alignment_offset(int vector_size) const {
    return static_cast<int>(base.index & (vector_size - 1));
  }
};

// The chunk size that divides `total_size` evenly into the fewest chunks of at most `max_size`.
inline int64_t compute_balanced_size(int64_t total_size, int64_t max_size) {
  return ceil_div(total_size, ceil_div(total_size, max_size));
}

// The dimension along which stream runs extend. Its size is 1 if no dimension has consecutive
// stream indices.
inline Dimension get_stream_run(const TensorLayout& layout) {
  const auto dims = layout.dims();
  return !dims.empty() && dims[0].step.index == 1 ? dims[0]
                                                  : Dimension{1, {.memory = 1, .index = 1}};
}

// The dimensions that enumerate the stream runs.
inline std::span<const Dimension> get_outer_dimensions(const TensorLayout& layout) {
  return layout.dims().subspan(get_stream_run(layout).size > 1 ? 1 : 0);
}

// The number of stream runs that are interleaved in memory, as in a transposed tensor.
inline int64_t count_interleaved_runs(const TensorLayout& layout) {
  int64_t count = 1;
  for (const Dimension& dim : get_outer_dimensions(layout))
    count *= dim.step.memory < get_stream_run(layout).step.memory ? dim.size : 1;
  return count;
}

// Whether the stream runs are shorter than `length`, and use_linear_offsets() would merge them.
inline bool has_joinable_runs(const TensorLayout& layout, int64_t length) {
  const int64_t run = get_stream_run(layout).size;
  return layout.dims().size() > 1 && run < length &&
         get_stream_run(layout.use_linear_offsets()).size > run;
}

// The segments of a tensor, indexed in memory order.
class Segments {
 public:
  // Each segment has `segment_size` elements, and starts at a stream index that is a multiple of
  // `alignment`, which must be a power of two.
  Segments(const TensorLayout& layout, int segment_size, int alignment)
      : origin_(layout.origin),
        run_length_(static_cast<int>(get_stream_run(layout).size)),
        step_(get_stream_run(layout).step),
        segment_size_(segment_size),
        alignment_(alignment) {
    const int64_t segments_per_run =
        ceil_div(get_padded_run_length(layout, alignment), segment_size);
    count_ = static_cast<uint32_t>(layout.numel() / run_length_ * segments_per_run);

    const TensorLayout sorted = layout.sort_by_memory_stride();
    for (const Dimension& dim : sorted.dims()) {
      if (dim.step.index != 1) {
        offset_calculator_.push(dim.size, {dim.step, 0});
      } else if (segments_per_run > 1) {
        offset_calculator_.push(segments_per_run, {{}, segment_size});
      }
    }
  }

  // The length of a stream run plus the maximum padding that `alignment` adds before its first
  // element.
  static int64_t get_padded_run_length(const TensorLayout& layout, int alignment) {
    int64_t start_alignment = alignment;
    for (const Dimension& dim : get_outer_dimensions(layout)) {
      start_alignment |= dim.step.index;
    }
    start_alignment &= -start_alignment;
    return get_stream_run(layout).size + alignment - start_alignment +
           layout.origin.index % start_alignment;
  }

  GPURAND_FN uint32_t count() const { return count_; }
  GPURAND_FN int alignment() const { return alignment_; }

  // The difference between the offsets of consecutive elements of a segment.
  GPURAND_FN ElementOffsets step() const { return {step_.memory, 1, 0, step_.operands}; }

  GPURAND_FN Segment operator[](uint32_t segment_index) const {
    const SegmentOffsets offsets = offset_calculator_.compute_offsets(segment_index);
    const ElementOffsets run = origin_ + offsets.run;
    const int column = offsets.column_offset - static_cast<int>(run.index & (alignment_ - 1));
    return {run + step() * column, max(-column, 0), min(run_length_ - column, segment_size_)};
  }

 private:
  // The offsets of a segment's stream run, and the segment's offset in that run after padding.
  struct SegmentOffsets {
    ElementOffsets run;
    int column_offset;

    GPURAND_FN SegmentOffsets operator+(const SegmentOffsets& other) const {
      return {run + other.run, column_offset + other.column_offset};
    }
    GPURAND_FN SegmentOffsets operator*(int64_t n) const {
      return {run * n, column_offset * static_cast<int>(n)};
    }
  };

  ElementOffsets origin_;
  int run_length_;
  ElementOffsets step_;
  int segment_size_, alignment_;
  uint32_t count_;
  OffsetCalculator<SegmentOffsets> offset_calculator_;
};

}  // namespace gpurand
