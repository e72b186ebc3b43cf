// Samples one token from each row of logits, with top_k, top_p and min_p filters and without
// sorting.
//
// Each filter allows the tokens whose logit is at least some threshold. The thresholds of top_k and
// min_p are computed directly. top_p is tested on the Gumbel argmax instead: if it excludes that
// token, every allowed token has a larger logit, so the argmax is repeated over the larger logits
// with the same noise.
#pragma once

#include "common/sampling/gumbel_argmax.h"
#include "gpurand/detail/math/exp.h"
#include "gpurand/detail/math/ordered_bits.h"

namespace gpurand {

// A sampling option: a scalar, or a tensor with one value per row.
struct RowOption {
  Operand operand;
  bool is_integer = false;  // whether `operand` is an int32 or int64 tensor
  int step = 0;             // the stride between rows, in elements

  GPURAND_FN double operator[](uint32_t row_index) const {
    const int64_t offset = int64_t{step} * row_index;
    if (is_integer) {
      return operand.bytes == 4
                 ? static_cast<const int32_t*>(operand.data)[offset]
                 : static_cast<double>(static_cast<const int64_t*>(operand.data)[offset]);
    }
    double value = 0;
    operand.load<void>(offset, 0, 1, [](int) { return true; }, &value);
    return value;
  }
};

struct SamplingOptions {
  double temperature = 1, top_k = 0, top_p = 1, min_p = 0;

  GPURAND_FN bool has_valid_temperature() const {
    return 0 <= temperature && temperature < INFINITY;
  }
  GPURAND_FN bool has_valid_top_k() const { return top_k >= 0; }
  GPURAND_FN bool has_valid_top_p() const { return 0 < top_p && top_p <= 1; }
  GPURAND_FN bool has_valid_min_p() const { return 0 <= min_p && min_p <= 1; }
  GPURAND_FN bool are_valid() const {
    return has_valid_temperature() && has_valid_top_k() && has_valid_top_p() && has_valid_min_p();
  }
};

// Approximates 2^(36 + max(exponent, -40)) for `exponent` <= 0. Integer masses make a sum
// independent of the reduction order.
GPURAND_FN uint64_t compute_fixed_point_mass(float exponent) {
  return static_cast<int64_t>(PowerOfTwo<float>(exponent > -40 ? exponent : -40).value() * 0x1p36f);
}

struct CategoricalParams {
  // The maximum row length for top_p. The sum of a longer row's masses could overflow.
  static constexpr int64_t kMaxTopPLength = int64_t{1} << 27;

  RowLayout rows;
  Operand::Format format;
  bool are_weights, has_filters;
  RowOption temperature{{.scalar = 1}}, top_k, top_p{{.scalar = 1}}, min_p;
  int64_t* tokens_out = nullptr;
  // Replaces tokens_out if the rows are shards of longer rows, whose results the caller reduces.
  ScoredIndex* scored_tokens_out = nullptr;

  GPURAND_FN SamplingOptions load_options(uint32_t row_index) const {
    return {temperature[row_index], top_k[row_index], top_p[row_index], min_p[row_index]};
  }

  // Returns the argmax of split `split_index`, one of `split_count` equal ranges of the row.
  // Ignores the filters.
  template <class R, class ThreadGroup>
  GPURAND_FN ScoredIndex find_argmax_in_split(uint32_t row_index, int split_index, int split_count,
                                              ThreadGroup& thread_group) const {
    const LogitRow<R> row(rows, row_index, format, are_weights);
    const SamplingOptions options{temperature[row_index]};
    if (!options.are_valid()) return ScoredIndex::make_invalid_result();
    const int groups_per_split = (row.group_count + split_count - 1) / split_count;
    return GumbelArgmax<R>(row, options.temperature)
        .run(thread_group, row.get_min_unmasked_value(), split_index * groups_per_split,
             min((split_index + 1) * groups_per_split, row.group_count));
  }

  // Samples a whole row with its filters. All threads of `thread_group` receive the result.
  template <class R, class ThreadGroup>
  GPURAND_FN ScoredIndex sample_categorical(uint32_t row_index, ThreadGroup& thread_group) const {
    const LogitRow<R> row(rows, row_index, format, are_weights);
    const SamplingOptions options = load_options(row_index);
    if (!options.are_valid()) return ScoredIndex::make_invalid_result();
    const bool has_top_k = 0 < options.top_k && options.top_k < static_cast<double>(row.length);
    const bool is_filtered =
        options.temperature > 0 && (has_top_k || options.top_p < 1 || options.min_p > 0);

    R max_logit = 0, top_k_threshold = row.get_min_unmasked_value(), threshold = top_k_threshold;
    if (is_filtered) {
      R thread_max = row.get_masked_value();
      row.for_each_group(thread_group, 0, row.group_count, [&](int /*group*/, const auto& values) {
        thread_max = row.are_valid(values) ? max(thread_max, row.reduce_max(values))
                                           : R{LogitRow<R>::kInfinity};
      });
      max_logit = thread_group.reduce(thread_max, [](R a, R b) { return max(a, b); });
      if (std::isinf(max_logit)) return ScoredIndex::make_invalid_result();
      if (has_top_k)
        threshold = top_k_threshold =
            max(thread_group.find_kth_largest(row, static_cast<int64_t>(options.top_k), thread_max),
                top_k_threshold);
      if (options.min_p > 0)
        threshold = max(compute_min_p_threshold(max_logit, options), threshold);
    }
    GPURAND_NO_UNROLL
    for (;;) {
      const ScoredIndex argmax = GumbelArgmax<R>(row, options.temperature)
                                     .run(thread_group, threshold, 0, row.group_count);
      if (!is_filtered || options.top_p == 1 || !argmax.is_token()) return argmax;
      const R logit = row[argmax.token];
      const auto masses =
          sum_masses(row, top_k_threshold, logit, max_logit, options.temperature, thread_group);
      if (to_double(masses[1]) < options.top_p * to_double(masses[0])) return argmax;
      threshold = get_next_value(logit);
    }
  }

  // Stores the result of a row. Must be called by one thread per row.
  GPURAND_FN void store_result(uint32_t row_index, const ScoredIndex& argmax) const {
    const int64_t token = argmax.is_token() ? rows.first_column + argmax.token : -1;
    if (scored_tokens_out != nullptr) {
      scored_tokens_out[row_index] = {argmax.score, argmax.logit, argmax.noise, token};
      return;
    }
    GPURAND_ASSERT(argmax.is_token(),
                   "gpurand: a row has NaN, +inf, a negative weight or no token of positive "
                   "probability, or temperature, top_k, top_p or min_p is out of range");
    tokens_out[row_index] = max<int64_t>(token, 0);
  }

 private:
  // The minimum logit that min_p allows.
  template <class R>
  GPURAND_FN static R compute_min_p_threshold(R max_logit, const SamplingOptions& options) {
    const double log_min_p = portable_log(max(options.min_p, 0x1p-1000));
    return get_next_value(find_largest_satisfying<R>([&](R logit) {
      return !((double{logit} - max_logit) / options.temperature >= log_min_p);
    }));
  }

  // Returns {the total mass of the values >= top_k_threshold, the total mass of the values >
  // logit}.
  template <class R, class ThreadGroup>
  GPURAND_FN static Array<uint64_t, 2> sum_masses(const LogitRow<R>& row, R top_k_threshold,
                                                  R logit, R max_logit, double temperature,
                                                  ThreadGroup& thread_group) {
    using Masses = Array<uint64_t, 2>;
    const auto exponent_scale =
        static_cast<R>(min(std::numbers::log2e / temperature, double{-LogitRow<R>::kLowest}));
    Masses sums{};
    row.for_each_group(thread_group, 0, row.group_count, [&](int /*group*/, const auto& values) {
      if (row.reduce_max(values) < top_k_threshold) return;
      GPURAND_UNROLL
      for (const R value : values.elements) {
        const uint64_t mass =
            compute_fixed_point_mass(static_cast<float>((value - max_logit) * exponent_scale));
        sums[0] += value >= top_k_threshold ? mass : 0;
        sums[1] += value > logit ? mass : 0;
      }
    });
    return thread_group.reduce(
        sums, [](const Masses& a, const Masses& b) { return Masses{a[0] + b[0], a[1] + b[1]}; });
  }
};

}  // namespace gpurand
