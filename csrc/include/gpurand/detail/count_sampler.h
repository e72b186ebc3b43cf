// Proposals for the binomial distribution, P(k) = C(n, k) p^k (1 - p)^(n - k), and its limit, the
// Poisson distribution, P(k) = mean^k e^-mean / k!. A mean below 10 uses inversion by sequential
// search. Other means use Hoermann's transformed rejection ("The generation of binomial random
// variates", 1993), with the probabilities in Loader's form ("Fast and accurate computation of
// binomial probabilities", 2000).
#pragma once

#include <cmath>
#include <numbers>

#include "gpurand/detail/math/exp.h"
#include "gpurand/detail/math/log.h"
#include "gpurand/detail/rejection.h"

namespace gpurand {

// Returns the Poisson probability P(k) for x = k + 1. No large terms cancel, so float32 is
// sufficient for any mean.
GPURAND_FN float compute_poisson_pmf(float x, float mean_minus_x) {
  const float reciprocal = divide_rounded(1.f, x), t = max(mean_minus_x * reciprocal, 0x1p-24f - 1);
  const float stirling_error =
      reciprocal * evaluate_polynomial({1.f / 1260, -1.f / 360, 1.f / 12}, reciprocal * reciprocal);
  const float exponent = std::fma(x, compute_x_minus_log1p(t), stirling_error) * -kLog2E<float>;
  const float normalization =
      compute_sqrt(reciprocal * static_cast<float>(std::numbers::inv_pi / 2));
  return PowerOfTwo(max(exponent, -64.f)).value() * divide_rounded(normalization, 1 + t);
}

// Requires p <= 1/2 if kBinomial. For the Poisson distribution, p is 0 and n is infinite.
template <bool kBinomial>
struct CountSampler {
  double mean, n;
  float p;

  GPURAND_FN Proposal<SplitCount> generate_proposal(const Array<PhiloxBlock<>, 1>& words) const {
    if (mean >= 10)
      return propose_by_rejection(extract_raw_bits<double>(words, 0), to_open_uniform(words[0][3]));
    return propose_by_inversion(std::fma(static_cast<float>(words[0][3]), 0x1p-32f,
                                         to_open_uniform(words[0][2]) * 0x1p-32f));
  }

 private:
  static constexpr int kMaxSearchSteps = 40;

  // Increments k until P(X > k) is at most the uniform value `v`. Rounding errors in the running
  // sum would truncate the tail, so `guard` is added to it, and a `v` in that guard band is
  // rejected. P(k) / P(k - 1) is ratio_scale / k - ratio_offset.
  GPURAND_FN Proposal<SplitCount> propose_by_inversion(float v) const {
    const auto float_mean = static_cast<float>(mean);
    float log_zero_probability = -float_mean, ratio_scale = float_mean, ratio_offset = 0;
    if constexpr (kBinomial) {
      const float reciprocal = divide_rounded(1.f, 1 - p);
      log_zero_probability =
          -std::fma(static_cast<float>(n), compute_x_minus_log1p(-p), float_mean);
      ratio_scale = (float_mean + p) * reciprocal;
      ratio_offset = p * reciprocal;
    }
    PowerOfTwo zero_probability(log_zero_probability * kLog2E<float>);
    const float guard = zero_probability.compute_complement() * 0x1p-15f,
                threshold = std::fma(v, guard, v);
    float mass = zero_probability.value(),
          tail_probability = zero_probability.compute_complement() + guard, k = 0;
    GPURAND_UNROLL
    for (int step = 1; step <= kMaxSearchSteps; ++step) {
#ifdef GPURAND_PTX
      if (step % 3 == 1 && threshold >= tail_probability) break;
#endif
      k += threshold < tail_probability ? 1.f : 0.f;
      const float step_reciprocal = 1 / static_cast<float>(step);
      mass *= kBinomial ? max(std::fma(ratio_scale, step_reciprocal, -ratio_offset), 0.f)
                        : ratio_scale * step_reciprocal;
      tail_probability -= mass;
    }
    const bool accepted = (threshold >= tail_probability) & (k <= static_cast<float>(n));
    return {{0, accepted ? k : 0}, accepted};
  }

  // Computes the count in float64 from 51 random bits, so that each integer gets its probability at
  // any mean. `v` is the uniform value for the acceptance test.
  GPURAND_FN Proposal<SplitCount> propose_by_rejection(uint64_t raw_bits, float v) const {
    const auto float_mean = static_cast<float>(mean);
    const float b =
        std::fma(compute_sqrt(kBinomial ? float_mean * (1 - p) : float_mean), 2.53f, 1.15f);
    const float a = std::fma(b, 0.0248f, kBinomial ? std::fma(p, 0.01f, -0.0873f) : -0.0873f);
    const double u = bit_cast<double>(raw_bits >> 12 | 0x3ff0000000000001) - 1.5,
                 edge_distance = 0.5 - std::fabs(u);
    const double base = std::floor(mean), fraction = mean - base;
    const double offset =
        std::floor(std::fma(divide_rounded<double>(2 * a, edge_distance) + b, u, fraction + 0.5));

    const auto x = static_cast<float>(base + offset + 1),
               mean_minus_x = static_cast<float>(fraction - offset - 1);
    const auto float_edge_distance = static_cast<float>(edge_distance);
    float mass = compute_poisson_pmf(max(x, 1.f), mean_minus_x),
          envelope =
              (1.13f + divide_rounded(1.9f, b)) * (float_edge_distance * float_edge_distance);
    bool is_in_support = x >= 1;
    if constexpr (kBinomial) {
      const auto failures_plus_one = static_cast<float>(n - base - offset + 1);
      is_in_support &= failures_plus_one >= 1;
      mass *= compute_poisson_pmf(max(failures_plus_one, 1.f), -2 - mean_minus_x);
      envelope *= compute_poisson_pmf(static_cast<float>(n + 1), -1);
    }
    // Below an edge_distance of 2^-10, the count is over 60 standard deviations from the mean,
    // where compute_poisson_pmf clamps its exponent.
    const bool accepted =
        is_in_support & (float_edge_distance > 0x1p-10f) &
        (v * envelope < mass * std::fma(b, float_edge_distance * float_edge_distance, a));
    return {{base, accepted ? offset : 0}, accepted};
  }
};

}  // namespace gpurand
