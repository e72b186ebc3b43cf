// The steps of multinomial for more than one sample per row. Each step is a functor over
// independent work items, and writes `width` int64 values per row to `out`. get_work_item_size()
// estimates the cost of a work item, from which the CPU backend derives its grain size.
#pragma once

#include <variant>

#include "common/sampling/logit_row.h"
#include "common/sampling/tie_break.h"
#include "gpurand/detail/math/ordered_bits.h"

namespace gpurand {

struct WeightStep {
  RowLayout rows;
  Operand::Format format;
  uint32_t first_row, row_count;  // the range of `rows` that this step processes
  int64_t* out;
  int64_t width;

  GPURAND_FN static void assert_valid_weights(bool is_valid) {
    GPURAND_ASSERT(is_valid,
                   "gpurand: weights must be finite and not negative, and each row needs "
                   "num_samples positive weights (1 with replacement)");
  }
};

// Without replacement, the samples are the tokens with the largest Gumbel scores, in order. A sort
// key is a token's score, with its TieBreak rank in the lowest `rank_bit_count` bits.
//
// Bucket b of `bucket_count` has the groups b, b + bucket_count and so on. The n largest sort keys
// are in the n buckets with the largest maxima, so only those buckets need all of their keys.
struct SortKeyStep : WeightStep {
  // The sort key of an index outside the row. A weight of 0 has the next higher score, which is
  // below the score of every positive weight.
  static constexpr int64_t kPaddingKey = INT64_MIN;

  int rank_bit_count;

  int64_t count_work_items() const { return row_count * width; }

  GPURAND_FN uint32_t get_row_index(int64_t work_item_index) const {
    return first_row + static_cast<uint32_t>(work_item_index / width);
  }
  GPURAND_FN TieBreak make_tie_break(int64_t work_item_index) const {
    return {rows[get_row_index(work_item_index)], rank_bit_count};
  }
  GPURAND_FN int64_t get_score_increment() const { return int64_t{1} << rank_bit_count; }

  // Returns the sort key of element `i` of `group`, with the rank bits set to 0.
  template <class R>
  GPURAND_FN int64_t compute_score(const LogitRow<R>& row, int group, int i, R weight,
                                   uint32_t raw_bits) const {
    const auto score = static_cast<int64_t>(
        to_ordered_bits(double{row.compute_logit(weight)} + row.sample_gumbel(group, i, raw_bits)) ^
        kSignBit<double>);
    return weight > 0 ? score & -get_score_increment() : kPaddingKey + get_score_increment();
  }
};

// Writes the largest sort key of each of the `width` buckets.
template <class R>
struct BucketMaxima : SortKeyStep {
  int64_t get_work_item_size() const { return ceil_div(rows.length, width); }

  GPURAND_FN void operator()(int64_t work_item_index) const {
    constexpr int N = LogitRow<R>::kGroupSize;
    const LogitRow<R> row(rows, get_row_index(work_item_index), format, true);
    const TieBreak tie_break = make_tie_break(work_item_index);
    int64_t max_key = kPaddingKey;
    GPURAND_NO_UNROLL
    for (auto group = static_cast<int>(work_item_index % width); group < row.group_count;
         group += static_cast<int>(width)) {
      const auto weights = row.load(group);
      const auto raw_bits = row.generate_raw_bits(group);
      assert_valid_weights(row.are_valid(weights));
      Array<int64_t, N> scores;
      int64_t max_score = kPaddingKey;
      GPURAND_UNROLL
      for (int i = 0; i < N; ++i) {
        scores[i] = compute_score(row, group, i, weights[i], raw_bits[i]);
        max_score = max(max_score, scores[i]);
      }
      // Usually one token has the group's largest score, and only that one needs its rank.
      uint32_t max_mask = 0;
      GPURAND_UNROLL
      for (int i = 0; i < N; ++i) max_mask |= uint32_t{scores[i] == max_score} << i;
      for_each_set_bit(max_mask, [&](int i) GPURAND_INLINE_LAMBDA {
        const int64_t key = max_score | tie_break.compute_rank(row.get_token(group, i));
        max_key = row.contains(group, i) ? max(max_key, key) : max_key;
      });
    }
    out[work_item_index] = max_key;
  }
};

// Writes all sort keys of the selected buckets.
template <class R>
struct BucketSortKeys : SortKeyStep {
  const int64_t* selected_buckets;  // width / bucket_size for each row
  int64_t bucket_count, bucket_size;

  static int64_t get_work_item_size() { return 8; }

  GPURAND_FN void operator()(int64_t work_item_index) const {
    constexpr int N = LogitRow<R>::kGroupSize;
    const LogitRow<R> row(rows, get_row_index(work_item_index), format, true);
    const auto i = static_cast<int>(work_item_index % N);
    const auto group = static_cast<int>(selected_buckets[work_item_index / bucket_size] +
                                        work_item_index % bucket_size / N * bucket_count);
    int64_t key = kPaddingKey;
    if (row.contains(group, i)) {
      const int64_t token = row.get_token(group, i);
      const auto raw_bits =
          generate_raw_bits_at<uint32_t>(row.stream, (row.first_group + group) * N + i);
      key = compute_score(row, group, i, row[token], raw_bits) |
            make_tie_break(work_item_index).compute_rank(token);
    }
    out[work_item_index] = key;
  }
};

// Writes the tokens of each row's `width` largest sort keys.
struct SortKeyDecoder : SortKeyStep {
  const int64_t* sort_keys;
  int64_t min_positive_count;  // the number of a row's samples that must have a positive weight

  static int64_t get_work_item_size() { return 8; }

  GPURAND_FN void operator()(int64_t work_item_index) const {
    assert_valid_weights(work_item_index % width >= min_positive_count ||
                         sort_keys[work_item_index] >= kPaddingKey + 2 * get_score_increment());
    out[work_item_index] =
        make_tie_break(work_item_index).compute_token(sort_keys[work_item_index]);
  }
};

// With replacement, a sample is found by inverting the row's cumulative weights. The weights are
// scaled to integers so that their sums are exact, and a positive weight becomes at least 1. Only
// the cumulative sums at the ends of chunks are stored.
struct ChunkedWeightStep : WeightStep {
  Operand max_weights;  // one for each row
  int groups_per_chunk;
  int64_t chunks_per_row;
  double max_integer_weight;  // the integer to which a row's maximum weight is scaled

  // An integer weight is weight * prescale * scale. `prescale` keeps `scale` from overflowing.
  struct RowScale {
    double max_weight, prescale, scale;
  };

  GPURAND_FN RowScale compute_row_scale(uint32_t row_index) const {
    double max_weight = 0;
    max_weights.load<void>(row_index, 0, 1, [](int) { return true; }, &max_weight);
    const double prescale = max_weight < 0x1p-500 ? 0x1p500 : 1;
    return {max_weight, prescale, max_integer_weight / (max_weight * prescale)};
  }

  // Calls visit(integer_weight) for each element of a chunk, with 0 for those outside the row.
  template <class R, class Visitor>
  GPURAND_FN void for_each_integer_weight(const LogitRow<R>& row, const RowScale& row_scale,
                                          int64_t chunk_index, const Visitor& visit) const {
    GPURAND_NO_UNROLL
    for (auto group = static_cast<int>(chunk_index * groups_per_chunk),
              end = min(group + groups_per_chunk, row.group_count);
         group < end; ++group) {
      const auto weights = row.load(group);
      assert_valid_weights(row.are_valid(weights) && row_scale.max_weight > 0);
      GPURAND_UNROLL
      for (const R weight : weights.elements) {
        visit(max<int64_t>(static_cast<int64_t>(weight * row_scale.prescale * row_scale.scale),
                           weight > 0 ? 1 : 0));
      }
    }
  }
};

// Writes the sum of each chunk's integer weights. `width` equals `chunks_per_row`.
template <class R>
struct ChunkWeightSums : ChunkedWeightStep {
  int64_t count_work_items() const { return row_count * width; }
  int64_t get_work_item_size() const { return 16 * groups_per_chunk; }

  GPURAND_FN void operator()(int64_t work_item_index) const {
    const auto local_row_index = static_cast<uint32_t>(work_item_index / width);
    const LogitRow<R> row(rows, first_row + local_row_index, format, true);
    const RowScale row_scale = compute_row_scale(first_row + local_row_index);
    const int64_t chunk_index = work_item_index - local_row_index * width;
    int64_t sum = 0;
    for_each_integer_weight(row, row_scale, chunk_index, [&](int64_t weight) { sum += weight; });
    out[work_item_index] = sum;
  }
};

// Writes `width` samples for each row. A sample is the first token whose cumulative weight exceeds
// a uniform target: a binary search finds the chunk, and a linear scan the token.
template <class R>
struct ReplacementSampler : ChunkedWeightStep {
  const int64_t* totals;  // the inclusive prefix sums of ChunkWeightSums along each row

  // The binary searches of a work item are interleaved, so that their loads overlap.
  static constexpr int kSamplesPerWorkItem = 4;

  GPURAND_FN int64_t count_work_items_per_row() const {
    return ceil_div(width, kSamplesPerWorkItem);
  }
  int64_t count_work_items() const { return row_count * count_work_items_per_row(); }
  static int64_t get_work_item_size() { return 256; }

  GPURAND_FN void operator()(int64_t work_item_index) const {
    constexpr int N = kSamplesPerWorkItem;
    const auto local_row_index =
        static_cast<uint32_t>(work_item_index / count_work_items_per_row());
    const LogitRow<R> row(rows, first_row + local_row_index, format, true);
    const RowScale row_scale = compute_row_scale(first_row + local_row_index);
    const int64_t first_sample =
        (work_item_index - local_row_index * count_work_items_per_row()) * N;
    const int64_t* row_totals = totals + local_row_index * chunks_per_row;
    const uint64_t stream_index = rows[first_row + local_row_index].index * width + first_sample;
    Array<int64_t, N> targets;
    GPURAND_UNROLL
    for (int i = 0; i < N; ++i)
      targets[i] = multiply_high(generate_raw_bits_at<uint64_t>(row.stream, stream_index + i),
                                 static_cast<uint64_t>(row_totals[chunks_per_row - 1]));
    Array<int64_t, N> chunk_indices{};  // the number of totals that are at most the target
    for (int64_t span = chunks_per_row; span > 1; span -= span / 2) {
      GPURAND_UNROLL
      for (int i = 0; i < N; ++i)
        chunk_indices[i] +=
            span / 2 & -int64_t{row_totals[chunk_indices[i] + span / 2 - 1] <= targets[i]};
    }
    GPURAND_NO_UNROLL
    for (int i = 0; i < N && first_sample + i < width; ++i) {
      const int64_t chunk_index = select_element(chunk_indices, i);
      int64_t remaining_weight =
          select_element(targets, i) - (chunk_index > 0 ? row_totals[chunk_index - 1] : 0);
      int64_t token = row.get_token(static_cast<int>(chunk_index * groups_per_chunk), 0);
      for_each_integer_weight(row, row_scale, chunk_index, [&](int64_t weight) {
        remaining_weight -= weight;
        token += remaining_weight >= 0 ? 1 : 0;
      });
      out[local_row_index * width + first_sample + i] = token;
    }
  }
};

using MultinomialStep =
    std::variant<BucketMaxima<float>, BucketMaxima<double>, BucketSortKeys<float>,
                 BucketSortKeys<double>, SortKeyDecoder, ChunkWeightSums<float>,
                 ChunkWeightSums<double>, ReplacementSampler<float>, ReplacementSampler<double>>;

}  // namespace gpurand
