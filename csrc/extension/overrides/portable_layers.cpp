// Decomposes dropout, attention and RNN layers into ops that portable mode overrides.
#include "extension/overrides/portable_layers.h"

#include <ATen/ops/_scaled_dot_product_attention_math.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/dropout_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/gru_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/gru_ops.h>
#include <ATen/ops/lstm_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/lstm_ops.h>
#include <ATen/ops/native_dropout.h>
#include <ATen/ops/rnn_relu_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/rnn_relu_ops.h>
#include <ATen/ops/rnn_tanh_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/rnn_tanh_ops.h>
#include <ATen/ops/scaled_dot_product_attention_compositeimplicitautograd_dispatch.h>
#include <ATen/ops/scaled_dot_product_attention_ops.h>
#include <ATen/ops/zeros_like.h>

#include "extension/ops/dropout.h"
#include "extension/runtime/override_state.h"
#include "extension/tensor/tensor_utils.h"

namespace gpurand::ops {
namespace {

using at::Tensor;

class WarningSuppressor : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}

  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

// SafeKernelFunction tells whether its kernel is still registered only by throwing from a call. An
// explicit instantiation may name a private member.
bool is_registered(const c10::SafeKernelFunction& kernel);

template <auto kToken>
struct KernelTokenAccess {
  friend bool is_registered(const c10::SafeKernelFunction& kernel) {
    return (kernel.*kToken)->isValid();
  }
};
template struct KernelTokenAccess<&c10::SafeKernelFunction::token_>;

// Replaces the CompositeImplicitAutograd kernel of Op, a struct of at::_ops. The registered kernel
// is typed and has no state, so a thread that reads the dispatch table while it changes runs either
// kernel correctly.
template <class Op, class Signature = typename Op::schema>
class LayerOverride;

template <class Op, class Result, class... Arguments>
class LayerOverride<Op, Result(Arguments...)> {
 public:
  // `run_portable` returns nothing for a call that needs no override. `run_native` is torch's
  // kernel, which runs if the replaced kernel was another library's and has been removed.
  static void register_kernel(torch::Library& library,
                              std::optional<Result> (*run_portable)(Arguments...),
                              Result (*run_native)(Arguments...)) {
    const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(Op::name, Op::overload_name);
    // No device has the key Undefined, so its kernel is the composite one.
    kernels_ = new Kernels{run_portable, run_native,
                           op.getComputedKernelForDispatchKey(c10::DispatchKey::Undefined)};
    const WarningSuppressor no_override_warning;
    library.impl(c10::toString(op.operator_name()).c_str(),
                 torch::dispatch(c10::DispatchKey::CompositeImplicitAutograd, TORCH_FN(dispatch)));
  }

 private:
  struct Kernels {
    std::optional<Result> (*run_portable)(Arguments...);
    Result (*run_native)(Arguments...);
    c10::SafeKernelFunction replaced;
  };
  static inline const Kernels* kernels_ = nullptr;  // never destroyed, like the registration

  static Result dispatch(c10::DispatchKeySet keys, Arguments... arguments) {
    if (get_portable_state().is_enabled()) {
      if (auto result = kernels_->run_portable(arguments...)) return *std::move(result);
    }
    if (!is_registered(kernels_->replaced)) return kernels_->run_native(arguments...);
    Stack stack = c10::impl::boxArgs<Arguments...>(std::forward<Arguments>(arguments)...);
    kernels_->replaced.callBoxed(kernels_->replaced.opHandle(), keys, &stack);
    return c10::impl::PopResult<Result>::call(stack);
  }
};

std::optional<Tensor> apply_dropout_layer(const Tensor& x, double p, bool train) {
  const Dtype dtype = get_dtype(x);
  const bool is_supported = dtype.is_float() && !dtype.complex && x.layout() == at::kStrided &&
                            !x.is_nested() && (x.is_cpu() || x.is_cuda());
  if (!is_supported || !train || !(0 < p && p < 1)) return {};
  // gpurand's op saves no mask, but tensor subclasses and tracers may know only torch's.
  return has_dispatch_interceptor(x.key_set()) ? std::get<0>(at::native_dropout(x, p, train))
                                               : dispatch_dropout(x, p);
}

// On the CPU, torch selects the unfused path itself.
std::optional<Tensor> apply_unfused_attention(const Tensor& query, const Tensor& key,
                                              const Tensor& value,
                                              const std::optional<Tensor>& mask, double dropout_p,
                                              bool is_causal, std::optional<double> scale,
                                              bool enable_gqa) {
  if (!query.is_cuda() || query.is_nested() || dropout_p == 0) return {};
  std::optional<Tensor> bias = mask;
  if (mask && mask->defined() && mask->scalar_type() == at::kBool)
    bias = at::zeros_like(*mask, query.scalar_type()).masked_fill(mask->logical_not(), -INFINITY);
  return std::get<0>(at::_scaled_dot_product_attention_math(
      query, key, value, bias, dropout_p, is_causal, /*dropout_mask=*/{}, scale, enable_gqa));
}

// The hidden state of an RNN is one tensor, and that of an LSTM a list of two.
Tensor slice_state(const Tensor& state, int64_t start, int64_t length) {
  return state.narrow(0, start, length);
}

std::vector<Tensor> slice_state(at::TensorList states, int64_t start, int64_t length) {
  return c10::fmap(states, [&](const Tensor& state) { return slice_state(state, start, length); });
}

struct RnnLayout {
  int64_t layer_count;
  bool is_bidirectional;
  int64_t batch_dim;  // of the input; 0 for a packed sequence
};

// Calls run_layer(input, state, weights) for one layer at a time, which keeps the fused kernels,
// and applies dropout between the layers. Result is a tuple of the output and the final states.
template <class Result>
std::optional<Result> run_rnn_layers(Tensor input, const auto& initial_state,
                                     at::TensorList weights, double dropout_p, RnnLayout layout,
                                     const auto& run_layer) {
  if (dropout_p == 0 || layout.layer_count < 2) return {};
  const int64_t direction_count = layout.is_bidirectional ? 2 : 1;
  const size_t weights_per_layer = weights.size() / layout.layer_count;
  const WarningSuppressor no_weight_copy_warning;  // cuDNN copies the weights of a single layer
  std::vector<Result> results;
  for (int64_t layer = 0; layer < layout.layer_count; ++layer) {
    if (layer > 0) {
      // use_portable(part=...) shards dimension 0, so the mask must have the batch first.
      const Tensor batch_first = std::get<0>(results.back()).transpose(0, layout.batch_dim);
      std::get<0>(results.back()).reset();
      input = at::dropout(batch_first, dropout_p, /*train=*/true).transpose(0, layout.batch_dim);
    }
    results.push_back(
        run_layer(input, slice_state(initial_state, layer * direction_count, direction_count),
                  weights.slice(layer * weights_per_layer, weights_per_layer)));
  }
  Result result = results.back();
  for_each_constant<std::tuple_size_v<Result> - 1>([&]<int kIndex>(IntConstant<kIndex>) {
    std::get<kIndex + 1>(result) = at::cat(c10::fmap(
        results, [](const Result& layer_result) { return std::get<kIndex + 1>(layer_result); }));
  });
  return result;
}

template <class Op, class Result, class State>
std::optional<Result> run_padded_rnn(const Tensor& input, State state, at::TensorList weights,
                                     bool has_biases, int64_t layer_count, double dropout_p,
                                     bool train, bool is_bidirectional, bool batch_first) {
  return run_rnn_layers<Result>(
      input, state, weights, train ? dropout_p : 0,
      {layer_count, is_bidirectional, batch_first ? 0 : 1},
      [&](const Tensor& layer_input, State layer_state, at::TensorList layer_weights) {
        return Op::call(layer_input, layer_state, layer_weights, has_biases, /*num_layers=*/1,
                        /*dropout=*/0, train, is_bidirectional, batch_first);
      });
}

template <class Op, class Result, class State>
std::optional<Result> run_packed_rnn(const Tensor& data, const Tensor& batch_sizes, State state,
                                     at::TensorList weights, bool has_biases, int64_t layer_count,
                                     double dropout_p, bool train, bool is_bidirectional) {
  return run_rnn_layers<Result>(
      data, state, weights, train ? dropout_p : 0, {layer_count, is_bidirectional, 0},
      [&](const Tensor& layer_data, State layer_state, at::TensorList layer_weights) {
        return Op::call(layer_data, batch_sizes, layer_state, layer_weights, has_biases,
                        /*num_layers=*/1, /*dropout=*/0, train, is_bidirectional);
      });
}

}  // namespace

void register_portable_layers(torch::Library& library) {
  namespace aten = at::_ops;
  namespace native = at::compositeimplicitautograd;
  LayerOverride<aten::dropout>::register_kernel(library, apply_dropout_layer, native::dropout);
  LayerOverride<aten::scaled_dot_product_attention>::register_kernel(
      library, apply_unfused_attention, native::scaled_dot_product_attention);
  LayerOverride<aten::lstm_input>::register_kernel(library, run_padded_rnn<aten::lstm_input>,
                                                   native::lstm);
  LayerOverride<aten::lstm_data>::register_kernel(library, run_packed_rnn<aten::lstm_data>,
                                                  native::lstm);
  LayerOverride<aten::gru_input>::register_kernel(library, run_padded_rnn<aten::gru_input>,
                                                  native::gru);
  LayerOverride<aten::gru_data>::register_kernel(library, run_packed_rnn<aten::gru_data>,
                                                 native::gru);
  LayerOverride<aten::rnn_tanh_input>::register_kernel(
      library, run_padded_rnn<aten::rnn_tanh_input>, native::rnn_tanh);
  LayerOverride<aten::rnn_tanh_data>::register_kernel(library, run_packed_rnn<aten::rnn_tanh_data>,
                                                      native::rnn_tanh);
  LayerOverride<aten::rnn_relu_input>::register_kernel(
      library, run_padded_rnn<aten::rnn_relu_input>, native::rnn_relu);
  LayerOverride<aten::rnn_relu_data>::register_kernel(library, run_packed_rnn<aten::rnn_relu_data>,
                                                      native::rnn_relu);
}

}  // namespace gpurand::ops
