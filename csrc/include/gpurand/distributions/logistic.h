// The logistic distribution, with CDF 1 / (1 + exp(-z)) and inverse CDF log(u / (1 - u)).
#pragma once

#include "gpurand/detail/math/log.h"
#include "gpurand/detail/tables/logistic.h"

namespace gpurand {

struct StandardLogistic {
  static constexpr bool kSymmetric = true;

  GPURAND_FN static const Cubic* get_table() { return get_logistic_table(); }

  GPURAND_FN static double compute_exact_quantile(uint64_t raw_bits) {
    const double tail_probability = compute_tail_probability(raw_bits);
    return portable_log(divide_rounded(tail_probability, 1 - tail_probability));
  }
};

}  // namespace gpurand
