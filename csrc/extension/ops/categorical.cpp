// Validates the logits and the sampling options, and builds the backend's CategoricalParams.
#include "extension/ops/categorical.h"

#include <ATen/ExpandUtils.h>

#include "extension/runtime/fill_params_builder.h"
#include "extension/runtime/row_params_builder.h"

namespace gpurand::ops {
namespace {

constexpr int64_t kScoredIndexFieldCount = sizeof(ScoredIndex) / sizeof(int64_t);

// Connects an option's argument to its validation and to its member of CategoricalParams.
struct OptionRule {
  const char *name, *accepted_values;
  double SamplingOptions::* value;
  bool (SamplingOptions::*is_valid)() const;
  RowOption CategoricalParams::* option;
};

constexpr OptionRule kOptionRules[] = {
    {"temperature", "finite and not negative", &SamplingOptions::temperature,
     &SamplingOptions::has_valid_temperature, &CategoricalParams::temperature},
    {"top_k", "an integer that is not negative", &SamplingOptions::top_k,
     &SamplingOptions::has_valid_top_k, &CategoricalParams::top_k},
    {"top_p", "in (0, 1]", &SamplingOptions::top_p, &SamplingOptions::has_valid_top_p,
     &CategoricalParams::top_p},
    {"min_p", "in [0, 1]", &SamplingOptions::min_p, &SamplingOptions::has_valid_min_p,
     &CategoricalParams::min_p},
};

void check_option(const OptionRule& rule, const c10::IValue& argument, const at::Tensor& logits) {
  const bool requires_integer = rule.option == &CategoricalParams::top_k;
  const auto check_value = [&](double value) {
    SamplingOptions options;
    options.*rule.value = value;
    require((options.*rule.is_valid)() && !(requires_integer && argument.isDouble()), rule.name,
            " must be ", rule.accepted_values, ", but is ",
            requires_integer && argument.isDouble() ? "the float " : "", value);
  };
  if (argument.isNone() || argument.isSymInt() || argument.isSymFloat()) return;
  if (!argument.isTensor()) return check_value(argument.toScalar().toDouble());

  const at::Tensor& values = argument.toTensor();
  check_layout(values, rule.name);
  if (requires_integer) {
    if (values.scalar_type() != at::kInt && values.scalar_type() != at::kLong)
      throw_invalid_argument("top_k must be int32 or int64, but is ", get_dtype(values).name);
  } else {
    require_real_float(get_dtype(values), rule.name);
  }
  if (!has_static_sizes(values) || !has_static_sizes(logits)) return;
  const auto batch_shape = logits.sizes().slice(0, logits.dim() - 1);
  require(at::is_expandable_to(values.sizes(), batch_shape), rule.name,
          " must broadcast to the rows of logits, ", batch_shape, ", but has shape ",
          values.sizes());
  if (!has_data(logits)) return;
  require(has_data(values), rule.name, " must hold data, but is on the meta device");
  // The kernel checks values that are on a GPU, which avoids a synchronization.
  if (values.numel() == 0 || (!values.is_cpu() && !logits.is_cpu())) return;
  const auto [min_value, max_value] = compute_min_max(values);
  check_value(min_value);
  check_value(max_value);
}

// The result points into `option_storage`, which receives the option's values on logits' device.
RowOption make_row_option(const Input& input, const at::Tensor& logits, const Backend& backend,
                          at::Tensor& option_storage) {
  option_storage = copy_input_to_device(input, logits.device(), backend);
  const bool is_shared = option_storage.numel() == 1;
  const auto batch_shape = logits.sizes().slice(0, logits.dim() - 1);
  if (!is_shared)
    option_storage = (option_storage.sizes() == batch_shape ? option_storage
                                                            : option_storage.expand(batch_shape))
                         .contiguous();
  return {make_operand(option_storage), !option_storage.is_floating_point(), is_shared ? 0 : 1};
}

enum class CategoricalOutput : uint8_t { kToken, kScoredToken };

at::Tensor sample_logits(const Arguments& arguments, CategoricalOutput output) {
  const bool returns_score = output == CategoricalOutput::kScoredToken;
  const at::Tensor& logits = arguments.get_first().toTensor();
  RowParamsBuilder builder(logits, arguments);
  require_real_float(get_dtype(logits), "logits");
  const int option_count = returns_score ? 1 : std::ssize(kOptionRules);
  bool has_filters = false;
  for (int i = 0; i < option_count; ++i) {
    check_option(kOptionRules[i], arguments[kOptionRules[i].name], logits);
    has_filters |= i > 0 && !arguments[kOptionRules[i].name].isNone();
  }
  if (has_static_sizes(logits) && !returns_score) {
    check_row_length(logits, "logits");
    require(!has_filters || builder.get_global_length() == logits.size(-1),
            "top_k, top_p and min_p need complete rows of logits, but the shard has ",
            logits.size(-1), " of ", builder.get_global_length(), " columns");
    require(arguments["top_p"].isNone() || logits.size(-1) <= CategoricalParams::kMaxTopPLength,
            "top_p needs rows of at most 2^27 logits, but the row length is ", logits.size(-1));
  }
  at::Tensor result = allocate_row_result(
      logits, returns_score ? std::optional<c10::SymInt>(kScoredIndexFieldCount) : std::nullopt);
  if (!builder.has_tensor_data()) return result;
  if (logits.is_cpu() && logits.numel() > 0 && !returns_score) {
    const auto [min_value, max_value] = compute_min_max(logits.amax(-1));
    require(max_value < INFINITY, "logits must not be NaN or +inf, but their maximum is ",
            max_value);
    require(min_value > -INFINITY,
            "each row of logits must have a finite one, but a row contains only -inf");
  }

  const Backend backend(logits.device());
  CategoricalParams params{
      .format = make_operand(logits).format, .are_weights = false, .has_filters = has_filters};
  at::Tensor option_storage[std::size(kOptionRules)];
  for (int i = 0; i < option_count; ++i) {
    const c10::IValue& argument = arguments[kOptionRules[i].name];
    if (argument.isScalar())
      params.*kOptionRules[i].option = {{.scalar = argument.toScalar().toDouble()}};
    if (argument.isTensor())
      params.*kOptionRules[i].option = make_row_option({kOptionRules[i].name, argument.toTensor()},
                                                       logits, backend, option_storage[i]);
  }
  params.rows = builder.make_row_layout(backend);
  if (returns_score) {
    params.scored_tokens_out = static_cast<ScoredIndex*>(result.mutable_data_ptr());
  } else {
    params.tokens_out = result.mutable_data_ptr<int64_t>();
  }
  if (params.rows.count > 0) backend.sample_categorical(params);
  return result;
}

}  // namespace

c10::IValue run_categorical(const Arguments& arguments) {
  return sample_logits(arguments, CategoricalOutput::kToken);
}

c10::IValue run_categorical_on_shard(const Arguments& arguments) {
  return sample_logits(arguments, CategoricalOutput::kScoredToken);
}

}  // namespace gpurand::ops
