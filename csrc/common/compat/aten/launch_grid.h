// The launch geometry of ATen's GPU random kernels, which determines the Philox counter and word of
// each element.
#pragma once

#include "common/compat/aten/gpu_config.h"
#include "gpurand/detail/utility.h"

namespace gpurand {

// ATen launches a grid-stride kernel of `threads` threads, which iterates `rounds` times. In each
// round, a thread computes one Philox block, and converts it to `lanes` values for elements that
// are `threads` apart. Valid for `numel` below 2^31.
struct AtenLaunchGrid {
  static constexpr int kBlockThreads = 256;

  uint32_t numel;
  int threads, lanes, rounds;
  Vendor vendor;

  AtenLaunchGrid(int64_t numel, GpuConfig gpu, int lanes)
      : numel(static_cast<uint32_t>(numel)), lanes(lanes), vendor(gpu.vendor) {
    const int64_t max_blocks = int64_t{gpu.sm_count} * (gpu.threads_per_sm / kBlockThreads);
    threads = static_cast<int>(kBlockThreads * min(ceil_div(numel, kBlockThreads), max_blocks));
    rounds = static_cast<int>(ceil_div(numel, int64_t{threads} * lanes));
  }

  // The amount by which the fill advances the generator's offset.
  uint64_t get_offset_increment() const { return uint64_t{4} * rounds; }

  // The low 64 bits of the Philox counter. The high 64 bits are the thread index.
  GPURAND_FN static uint64_t get_counter(uint64_t offset, int round) { return offset / 4 + round; }

  // The index of the element that thread 0 writes for `round` and `lane`. It may be `numel` or
  // more.
  GPURAND_FN uint32_t get_first_element(int round, int lane) const {
    return static_cast<uint32_t>(round * lanes + lane) * threads;
  }
};

}  // namespace gpurand
