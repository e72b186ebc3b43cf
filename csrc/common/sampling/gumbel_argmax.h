// The Gumbel-max trick: the token with the maximum of logit / temperature + Gumbel noise is a
// sample of softmax(logits / temperature). thread_group.h describes the ThreadGroup parameter.
#pragma once

#include "common/sampling/logit_row.h"

namespace gpurand {

// A token with its score and the score's two terms. A NaN score indicates invalid input.
struct ScoredIndex {
  double score = -INFINITY;
  double logit = -INFINITY, noise = 0;
  int64_t token = -1;

  GPURAND_FN static ScoredIndex make_invalid_result() { return {NAN}; }
  GPURAND_FN bool is_token() const { return token >= 0; }

  // Returns the argument with the larger score. A NaN score propagates.
  GPURAND_FN static ScoredIndex select_max(const ScoredIndex& a, const ScoredIndex& b) {
    const bool selects_a =
        a.score == b.score ? !b.precedes_in_tie(a) : std::isnan(a.score) || a.score > b.score;
    return selects_a ? ScoredIndex{a} : ScoredIndex{b};
  }

 private:
  // Scores tie if logit / temperature overflows, or is so large that adding the noise does not
  // change it. Comparing the terms then orders the exact sums.
  GPURAND_FN bool precedes_in_tie(const ScoredIndex& other) const {
    if (logit != other.logit) return logit > other.logit;
    return noise != other.noise ? noise > other.noise : token < other.token;
  }
};

// A value in (log(x) - 0.06, log(x)] for a normal `x`, computed linearly from its bit pattern.
template <class R>
GPURAND_FN R compute_log_lower_bound(R x) {
  constexpr int kFractionBitCount = std::numeric_limits<R>::digits - 1,
                kBias = std::numeric_limits<R>::max_exponent - 1;
  constexpr R kLn2 = R(std::numbers::ln2);
  const auto bits = static_cast<R>(bit_cast<std::make_signed_t<Bits<R>>>(x));
  return std::fma(bits, kLn2 / R(Bits<R>{1} << kFractionBitCount), -kBias * kLn2);
}

// Finds the token with the maximum score. Inexpensive upper bounds eliminate most tokens, and only
// the remaining candidates are scored exactly.
template <class R>
class GumbelArgmax {
 public:
  GPURAND_FN GumbelArgmax(const LogitRow<R>& row, double temperature)
      : row_(row),
        temperature_(temperature),
        has_noise_(temperature > 0),
        inverse_temperature_(has_noise_ ? static_cast<R>(1 / temperature) : 1) {}

  // Returns the argmax over the tokens in the groups [begin, end) whose value is at least
  // `min_value`. All threads of `thread_group` must call it, and all receive the result.
  template <class ThreadGroup>
  GPURAND_FN ScoredIndex run(ThreadGroup& thread_group, R min_value, int begin, int end) const {
    constexpr int N = LogitRow<R>::kGroupSize;
    ScoredIndex argmax;
    bool is_valid = true;
    thread_group.reset_score_lower_bound();
    row_.for_each_group(thread_group, begin, end, [&](int group, const auto& values) {
      is_valid &= row_.are_valid(values);
      const R max_value = row_.reduce_max(values);
      if (max_value < min_value) return;
      const auto raw_bits = has_noise_ ? thread_group.generate_raw_bits(row_, group)
                                       : typename LogitRow<R>::RawBitsArray{};
      // The score increases with both the value and the raw bits, so max_value and max_raw_bits
      // give an upper bound for the whole group.
      uint32_t max_raw_bits = 0;
      GPURAND_UNROLL
      for (const uint32_t bits : raw_bits.elements) max_raw_bits = max(max_raw_bits, bits);
      if (compute_score_upper_bound(max_value, max_raw_bits) < thread_group.get_score_lower_bound())
        return;

      // Score the candidates in descending order of upper bound, which raises the lower bound
      // early.
      Array<R, N> upper_bounds;
      uint32_t candidate_mask = 0;
      GPURAND_UNROLL
      for (int i = 0; i < N; ++i) {
        upper_bounds[i] = compute_score_upper_bound(values[i], raw_bits[i]);
        candidate_mask |= uint32_t{values[i] >= min_value} << i;
      }
      for (int i = 0; (i = find_max_candidate(upper_bounds, thread_group.get_score_lower_bound(),
                                              candidate_mask)) >= 0;
           candidate_mask &= ~(1u << i)) {
        const ScoredIndex candidate =
            score_token(select_element(values, i), group, i, select_element(raw_bits, i));
        argmax = ScoredIndex::select_max(argmax, candidate);
        const auto score = static_cast<float>(candidate.score);
        thread_group.update_score_lower_bound(score - compute_error_margin(score));
      }
    });
    return thread_group.reduce(
        is_valid ? argmax : ScoredIndex::make_invalid_result(),
        [](const ScoredIndex& a, const ScoredIndex& b) { return ScoredIndex::select_max(a, b); });
  }

 private:
  // A margin that covers the rounding error of a bound. If `score` has overflowed, applying the
  // margin can give NaN, which eliminates no token.
  template <class Real>
  GPURAND_FN static Real compute_error_margin(Real score) {
    return std::fma(std::fabs(score), Real(0x1p-20), Real(0x1p-9));
  }

  // An upper bound on a token's score. The Gumbel value of a uniform u is at most -log(1 - u).
  GPURAND_FN R compute_score_upper_bound(R value, uint32_t raw_bits) const {
    const R logit = row_.are_weights ? compute_log_lower_bound(value) + R(0.0625) : value;
    const float noise = has_noise_ ? float(32 * std::numbers::ln2) -
                                         compute_log_lower_bound(static_cast<float>(~raw_bits))
                                   : 0;
    const R score = std::fma(logit, inverse_temperature_, R{noise});
    return has_finite_bounds() ? score + compute_error_margin(score) : LogitRow<R>::kInfinity;
  }

  GPURAND_FN bool has_finite_bounds() const {
    return inverse_temperature_ < LogitRow<R>::kInfinity;
  }

  GPURAND_FN ScoredIndex score_token(R value, int group, int i, uint32_t raw_bits) const {
    const double logit = row_.compute_logit(value);
    const double noise = has_noise_ ? row_.sample_gumbel(group, i, raw_bits) : 0;
    return {has_noise_ ? logit / temperature_ + noise : logit, logit, noise,
            row_.get_token(group, i)};
  }

  // Returns the index in `candidate_mask` with the largest upper bound, or -1 if all of those
  // bounds are below `lower_bound`.
  template <int N>
  GPURAND_FN static int find_max_candidate(const Array<R, N>& upper_bounds, R lower_bound,
                                           uint32_t candidate_mask) {
    int max_index = -1;
    GPURAND_UNROLL
    for (int i = 0; i < N; ++i) {
      if ((candidate_mask >> i & 1) == 0 || upper_bounds[i] < lower_bound) continue;
      max_index = i;
      lower_bound = upper_bounds[i];
    }
    return max_index;
  }

  const LogitRow<R>& row_;
  double temperature_;
  bool has_noise_;
  R inverse_temperature_;
};

}  // namespace gpurand
