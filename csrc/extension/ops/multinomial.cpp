// Validates the weights, and runs the steps of sampling with or without replacement.
#include "extension/ops/multinomial.h"

#include "extension/runtime/fill_params_builder.h"
#include "extension/runtime/override_state.h"
#include "extension/runtime/row_params_builder.h"

namespace gpurand::ops {
namespace {

// Rows are processed in chunks whose temporaries have at most this many int64 values: 32 MiB.
constexpr int64_t kMaxTempStorageSize = 1 << 22;

// Writes more than one sample for each row of `weights` to `result`.
class MultinomialRunner {
 public:
  MultinomialRunner(const at::Tensor& weights, const RowLayout& rows, const Backend& backend,
                    const at::Tensor& result)
      : weights_(weights),
        rows_(rows),
        backend_(backend),
        sample_count_(result.size(-1)),
        samples_(result.view({-1, sample_count_})) {}

  template <class Real>
  void sample_with_replacement() const {
    // Short chunks reduce the work for each sample, and long chunks the number of prefix sums.
    const auto groups_per_chunk =
        static_cast<int>(std::clamp<int64_t>(count_groups() / sample_count_, 1, 4));
    const int64_t chunks_per_row = ceil_div(count_groups(), groups_per_chunk);
    const at::Tensor max_weights = weights_.amax(-1).contiguous();
    const double max_integer_weight =
        std::ldexp(1, 62 - static_cast<int>(std::bit_width<uint64_t>(rows_.length)));
    for_each_row_chunk(chunks_per_row, [&](int64_t first_row, const at::Tensor& samples) {
      const Operand max_operand = make_operand(max_weights);
      const at::Tensor sums = samples.new_empty({samples.size(0), chunks_per_row});
      backend_.run_step(ChunkWeightSums<Real>{make_step(first_row, sums), max_operand,
                                              groups_per_chunk, chunks_per_row,
                                              max_integer_weight});
      const auto* prefix_sums = sums.cumsum_(1).const_data_ptr<int64_t>();
      backend_.run_step(ReplacementSampler<Real>{make_step(first_row, samples), max_operand,
                                                 groups_per_chunk, chunks_per_row,
                                                 max_integer_weight, prefix_sums});
    });
  }

  template <class Real>
  void sample_without_replacement(int64_t min_positive_count) const {
    constexpr int kGroupSize = LogitRow<Real>::kGroupSize;
    const int64_t group_count = count_groups();
    // This count makes the two top-k passes, over buckets and over sort keys, about equally long.
    const auto bucket_count = min<int64_t>(
        group_count,
        std::llround(std::sqrt(static_cast<double>(kGroupSize * group_count * sample_count_))));
    const int64_t bucket_size = kGroupSize * ceil_div(group_count, bucket_count),
                  selected_count = min(sample_count_, bucket_count),
                  key_count = selected_count * bucket_size;
    // topk returns values and indices.
    const int64_t temp_size_per_row =
        bucket_count + 2 * selected_count + key_count + 2 * sample_count_;
    for_each_row_chunk(temp_size_per_row, [&](int64_t first_row, const at::Tensor& samples) {
      const auto make_sort_key_step = [&](const at::Tensor& out) {
        return SortKeyStep{make_step(first_row, out),
                           static_cast<int>(std::bit_width<uint64_t>(rows_.length))};
      };
      const at::Tensor maxima = samples.new_empty({samples.size(0), bucket_count});
      backend_.run_step(BucketMaxima<Real>{make_sort_key_step(maxima)});

      const at::Tensor selected_buckets =
          std::get<1>(maxima.topk(selected_count, 1, /*max_weights=*/true, /*sorted=*/false))
              .contiguous();
      const at::Tensor sort_keys = samples.new_empty({samples.size(0), key_count});
      backend_.run_step(BucketSortKeys<Real>{make_sort_key_step(sort_keys),
                                             selected_buckets.const_data_ptr<int64_t>(),
                                             bucket_count, bucket_size});

      const at::Tensor largest_keys = std::get<0>(sort_keys.topk(sample_count_, 1)).contiguous();
      backend_.run_step(SortKeyDecoder{make_sort_key_step(samples),
                                       largest_keys.const_data_ptr<int64_t>(), min_positive_count});
    });
  }

 private:
  // The maximum number of token groups in a row, at any alignment in the stream.
  int64_t count_groups() const { return ceil_div(rows_.length, LogitRow<float>::kGroupSize) + 1; }

  // Calls process(first_row, samples) for chunks of rows that need `temp_size_per_row`
  // int64 values for each row.
  void for_each_row_chunk(int64_t temp_size_per_row, const auto& process) const {
    const auto chunk_size = max<int64_t>(kMaxTempStorageSize / temp_size_per_row, 1);
    for (int64_t first_row = 0; first_row < samples_.size(0); first_row += chunk_size) {
      if (first_row > 0) poll_interrupt();
      process(first_row, samples_.slice(0, first_row, first_row + chunk_size));
    }
  }

  WeightStep make_step(int64_t first_row, const at::Tensor& out) const {
    return {rows_,
            make_operand(weights_).format,
            static_cast<uint32_t>(first_row),
            static_cast<uint32_t>(out.size(0)),
            out.mutable_data_ptr<int64_t>(),
            out.size(1)};
  }

  const at::Tensor& weights_;
  const RowLayout& rows_;
  const Backend& backend_;
  int64_t sample_count_;
  at::Tensor samples_;  // [rows, sample_count_]
};

// Throws unless each row has at least `min_positive_count` positive weights, and none is invalid.
void check_weights(const at::Tensor& weights, int64_t min_positive_count) {
  const auto [min_weight, max_weight] = compute_min_max(weights);
  require(0 <= min_weight && max_weight < INFINITY,
          "weights must be finite and not negative, but range from ", min_weight, " to ",
          max_weight);
  if (min_weight > 0) return;
  if (min_positive_count == 1) {
    require(compute_min_max(weights.amax(-1)).first > 0,
            "each row of weights must have a value above zero, but a row contains only zeros");
    return;
  }
  const auto positive_count = weights.count_nonzero(at::IntArrayRef{-1}).min().item<int64_t>();
  require(positive_count >= min_positive_count, "num_samples=", min_positive_count,
          " with replacement=False requires ", min_positive_count,
          " values above zero in each row of weights, but the minimum count is ", positive_count);
}

}  // namespace

c10::IValue run_multinomial(const Arguments& arguments) {
  const at::Tensor& weights = arguments.get_first().toTensor();
  const bool replacement = arguments["replacement"].toBool();
  const c10::IValue& sample_count_argument = arguments["num_samples"];
  RowParamsBuilder builder(weights, arguments);
  require_real_float(get_dtype(weights), "weights");
  if (!sample_count_argument.isInt() || !has_static_sizes(weights))
    return allocate_row_result(weights, sample_count_argument.toSymInt());
  const int64_t sample_count = sample_count_argument.toInt();
  const int64_t row_length = weights.size(-1);
  check_row_length(weights, "weights");
  require(builder.get_global_length() == row_length,
          "weights must have complete rows, but the shard has ", row_length, " of ",
          builder.get_global_length(), " columns");
  require(sample_count > 0, "num_samples must be above zero, but is ", sample_count);
  require(replacement || sample_count <= row_length,
          "with replacement=False, num_samples must be at most ", row_length,
          ", the row length of weights, but is ", sample_count);
  at::Tensor result = allocate_row_result(weights, sample_count);
  if (!builder.has_tensor_data()) return result;
  // ATen continues with tokens of weight 0 once a row has no positive weight left.
  const int64_t min_positive_count =
      replacement || thread_parameter_range == ParameterRange::kAten ? 1 : sample_count;
  if (weights.is_cpu() && weights.numel() > 0) check_weights(weights, min_positive_count);

  const Backend backend(weights.device());
  const RowLayout rows = builder.make_row_layout(backend);
  if (rows.count == 0) return result;
  if (sample_count == 1) {
    backend.sample_categorical({.rows = rows,
                                .format = make_operand(weights).format,
                                .are_weights = true,
                                .has_filters = false,
                                .tokens_out = result.mutable_data_ptr<int64_t>()});
    return result;
  }
  const MultinomialRunner runner(weights, rows, backend, result);
  const auto sample_rows = [&]<class Real>(Real) {
    replacement ? runner.sample_with_replacement<Real>()
                : runner.sample_without_replacement<Real>(min_positive_count);
  };
  weights.scalar_type() == at::kDouble ? sample_rows(double{}) : sample_rows(float{});
  return result;
}

}  // namespace gpurand::ops
