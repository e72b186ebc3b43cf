// The work items of randperm_, which writes a random permutation to each row of a tensor.
#pragma once

#include "common/layout/row_layout.h"
#include "gpurand/distributions/permutation.h"

namespace gpurand {

// The output is int32 or int64, according to its element size `bytes`.
struct RandpermParams {
  RowLayout rows;
  int bytes;
  Permutation permutation{rows.global_length};

  // Writes up to N consecutive elements of one row. A row has ceil(rows.length / N) work items.
  template <int N>
  GPURAND_FN void write_elements(int64_t work_item_index) const {
    const int64_t work_items_per_row = ceil_div(rows.length, N),
                  row_index = rows.count == 1 ? 0 : work_item_index / work_items_per_row;
    const int64_t first_index = (work_item_index - row_index * work_items_per_row) * N;
    const Row row = rows[static_cast<uint32_t>(row_index)];
    const auto elements =
        permutation.compute_elements<N>({row.index, row.stream}, rows.first_column + first_index);
    const auto count = static_cast<int>(min<int64_t>(rows.length - first_index, N));
    const auto store = [&](auto* data) {
      auto* out = data + (row.memory + first_index * rows.stride);
      for (int i = 0; i < N; ++i) {
        if (i < count) out[i * rows.stride] = elements[i];
      }
    };
    bytes == 4 ? store(static_cast<int32_t*>(rows.data)) : store(static_cast<int64_t*>(rows.data));
  }
};

}  // namespace gpurand
