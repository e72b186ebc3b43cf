// The Gumbel distribution, with CDF exp(-exp(-z)) and inverse CDF -log(-log(u)).
#pragma once

#include "gpurand/detail/tables/gumbel.h"
#include "gpurand/distributions/exponential.h"

namespace gpurand {

struct StandardGumbel {
  static constexpr bool kSymmetric = false;

  GPURAND_FN static const Cubic* get_table() { return get_gumbel_table(); }
  GPURAND_FN static bool is_extreme_tail(uint32_t raw_bits) {
    return StandardExponential::is_extreme_tail(~raw_bits);
  }
  GPURAND_FN static double compute_exact_quantile(uint64_t raw_bits) {
    return -portable_log(StandardExponential::compute_exact_quantile(~raw_bits));
  }
};

}  // namespace gpurand
