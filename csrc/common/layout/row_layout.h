// A tensor as rows along its last dimension, for the ops that process a row as a unit.
#pragma once

#include "common/key_source.h"
#include "common/layout/offset_calculator.h"
#include "gpurand/stream.h"

namespace gpurand {

struct Row {
  int64_t memory;  // the offset of the row's first element, in elements
  uint64_t index;  // the row's index in the global tensor, or in one key's slice of it
  PortableStream stream;
};

// `count` rows of `length` elements that are `stride` apart in memory. Each is the range of columns
// from `first_column` of a global row of `global_length` elements.
struct RowLayout {
  void* data;
  int64_t length, stride, first_column, global_length;
  uint32_t count;
  KeySource keys;
  ElementOffsets origin;
  OffsetCalculator<ElementOffsets> row_offsets;

  GPURAND_FN Row operator[](uint32_t row_index) const {
    const ElementOffsets offsets = origin + row_offsets.compute_offsets(row_index);
    return {offsets.memory, static_cast<uint64_t>(offsets.index), {keys.load(offsets.key)}};
  }
};

}  // namespace gpurand
