// The second pass of dirichlet_: divides each gamma variate by the sum of its row.
#pragma once

#include "common/layout/offset_calculator.h"
#include "common/output_tensor.h"
#include "gpurand/detail/math/exp.h"

namespace gpurand {

// `count` rows of `length` elements. `gammas` is in GammaOutput::kValueOrLog (a positive element is
// a variate, and any other is a variate's logarithm), and may alias `out`.
struct NormalizeRowsParams {
  const void* gammas;
  OutputTensor out;
  uint32_t length;
  // The strides along a row. Here and in `origin` and `rows`, `memory` refers to `out`, and operand
  // 0 to `gammas`.
  ElementOffsets step;
  uint32_t count;
  ElementOffsets origin;
  OffsetCalculator<ElementOffsets> rows;

  // Normalizes one row. All threads of `thread_group` must call it. A thread with row_index >=
  // count takes part in the reductions, but accesses no element.
  template <class R, class ThreadGroup>
  GPURAND_FN void normalize_row(uint32_t row_index, const ThreadGroup& thread_group) const {
    const ElementOffsets row_offsets = origin + rows.compute_offsets(min(row_index, count - 1));
    const R* row_gammas = static_cast<const R*>(gammas) + row_offsets.operands.values[0];
    const auto thread_element_count = static_cast<int>(
        row_index < count ? (length + thread_group.size() - 1 - thread_group.get_thread_rank()) /
                                thread_group.size()
                          : 0);
    const auto for_each_gamma = [&](const auto& visit) GPURAND_INLINE_LAMBDA {
      // Issue several loads before their first use, to hide the memory latency.
      constexpr int kLoadsPerBatch = 8;
      const int64_t stride = thread_group.size() * step.operands.values[0];
      const R* address = row_gammas + thread_group.get_thread_rank() * step.operands.values[0];
      GPURAND_NO_UNROLL
      for (int remaining_count = thread_element_count; remaining_count > 0;
           remaining_count -= kLoadsPerBatch) {
        Array<R, kLoadsPerBatch> loaded;
        GPURAND_UNROLL
        for (int i = 0; i < kLoadsPerBatch; ++i, address += stride)
          loaded[i] = i < remaining_count ? *address : 0;
        GPURAND_UNROLL
        for (int i = 0; i < kLoadsPerBatch; ++i) {
          if (i < remaining_count) visit(loaded[i]);
        }
      }
    };

    R max_gamma = -INFINITY;
    for_each_gamma([&](R gamma) { max_gamma = max(max_gamma, gamma); });
    max_gamma = thread_group.reduce(max_gamma, [](R a, R b) { return max(a, b); });
    // `scale` is a power of two that brings the maximum weight into [1, 2).
    const Bits<R> exponent = bit_cast<Bits<R>>(max_gamma) >> kFractionBits<R>;
    const R scale =
        max_gamma > 0 ? bit_cast<R>((2 * kExponentBias<R> - exponent) << kFractionBits<R>) : 1;
    const auto compute_weight = [&](R gamma) GPURAND_INLINE_LAMBDA {
      if (gamma > 0) [[likely]]
        return gamma * scale;
      return PowerOfTwo((gamma - min(max_gamma, R{0})) * kLog2E<R>).multiply_by(scale);
    };

    // Sum in fixed point, so that the result is independent of the reduction order.
    struct SplitSum {
      uint64_t high, low;
    } sum{};
    for_each_gamma([&](R gamma) {
      const auto fixed_point_weight =
          static_cast<int64_t>(std::fma(compute_weight(gamma), R{0x1p62}, R{0.5}));
      sum = {sum.high + (fixed_point_weight >> 32), sum.low + (fixed_point_weight & 0xffffffff)};
    });
    sum = thread_group.reduce(
        sum, [](SplitSum a, SplitSum b) { return SplitSum{a.high + b.high, a.low + b.low}; });
    const auto total =
        static_cast<R>(std::fma(to_double(sum.high), 0x1p-30, to_double(sum.low) * 0x1p-62));
    out.visit<R>([&]<class T>(T* destination) GPURAND_INLINE_LAMBDA {
      destination += row_offsets.memory + thread_group.get_thread_rank() * step.memory;
      for_each_gamma([&](R gamma) {
        *destination = convert_sample<T>(compute_weight(gamma) / total);
        destination += thread_group.size() * step.memory;
      });
    });
  }
};

}  // namespace gpurand
