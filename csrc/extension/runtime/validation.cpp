// Validates tensors, keys, generators, parameter values and engines.
#include "extension/runtime/validation.h"

#include <ATen/ExpandUtils.h>
#include <ATen/core/LegacyTypeDispatch.h>

#include "common/compat/vendor/conversion.h"
#include "extension/runtime/backend.h"
#include "extension/runtime/override_state.h"
#include "extension/runtime/sharding.h"
#include "extension/tensor/layout_conversion.h"

namespace gpurand::ops {
namespace {

bool is_supported_by_engine(const FillRequest& request, EngineSpec engine) {
  switch (engine.kind) {
    case EngineSpec::kTorch:
      return has_aten_equivalent(request.distribution);
    case EngineSpec::kEmulatedGpu:
      return can_emulate_on(request.distribution, engine.gpu.vendor) && request.inputs.empty();
    case EngineSpec::kVendorEngine:
      return VendorConversion::supports_distribution(request.distribution);
    default:
      return true;
  }
}

// Returns the engine that request.engine names, or the default if it is None.
EngineSpec select_engine(const FillRequest& request) {
  const at::Tensor& key = request.key;
  const bool is_portable = get_portable_state().is_enabled();
  if (!request.engine) {
    const bool uses_aten_stream =
        !key.defined() && !is_portable && has_aten_equivalent(request.distribution);
    return {uses_aten_stream ? EngineSpec::kTorch : EngineSpec::kPortable};
  }

  const std::string_view name = *request.engine;
  const EngineSpec engine = parse_engine(name);
  if (engine.kind == EngineSpec::kPortable) return engine;
  require(is_supported_by_engine(request, engine), "engine '", name,
          "' does not support this distribution. Use engine='portable'.");
  require(!request.global_shape, "engine '", name,
          "' accepts no global_shape. Use engine='portable'.");
  if (engine.kind == EngineSpec::kTorch) {
    require(!is_portable,
            "engine 'torch' is off in portable mode. Use engine='portable', or call under "
            "use_portable(False).");
    require(!key.defined(),
            "engine 'torch' accepts no key. Use engine='portable' or gpurand.torch_cuda(...).");
  } else if (!key.defined()) {
    require(engine.accepts_any_generator(), "engine '", name,
            "' needs one key, of shape [2], but key is None");
  } else if (key.dim() != 1) {
    throw_invalid_argument("engine '", name, "' needs one key, of shape [2], but key has shape ",
                           key.sym_sizes());
  } else if (engine.needs_host_key() && !key.is_cpu() && has_data(key)) {
    throw_invalid_argument("engine '", name, "' needs its key on the CPU, but key is on ",
                           key.device());
  }
  return engine;
}

void check_key_batch(const at::Tensor& key, const at::Tensor& t, const char* name) {
  const auto key_batch_shape = key.sizes().slice(0, count_keyed_dimensions(key, t));
  require(key.dim() <= t.dim() + 1 && key_batch_shape == t.sizes().slice(0, key_batch_shape.size()),
          "the leading dimensions of key must be those of ", name, ", but key has shape ",
          key.sizes(), " and ", name, " has shape ", t.sizes());
}

void check_input(const Input& input, const at::Tensor& t) {
  const auto& [name, tensor, scalar, is_first_tensor] = input;
  if (!tensor.defined()) return;
  check_layout(tensor, name);
  if (has_static_sizes(tensor) && has_static_sizes(t)) {
    require(at::is_expandable_to(tensor.sizes(), t.sizes()), name, " must broadcast to t's shape ",
            t.sizes(), ", but has shape ", tensor.sizes());
  }
  require(has_data(tensor) || !has_data(t), name, " must hold data, but is on the meta device");
}

enum class ValueDomain : uint8_t { kReals, kIntegers };

// Returns no bounds if both tensors are on a GPU: the kernel checks those values, which avoids a
// synchronization.
ParameterBounds compute_input_bounds(const Input& input, const at::Tensor& t, ValueDomain domain) {
  const auto& [name, tensor, scalar, is_first_tensor] = input;
  if (!tensor.defined()) return {name, scalar, scalar, scalar == std::floor(scalar)};
  if (!has_data(t) || tensor.numel() == 0 || (!tensor.is_cpu() && !t.is_cpu())) return {};
  // Skip the repeated elements of an expanded tensor.
  at::DimVector sizes(tensor.sizes());
  for (int64_t i = 0; i < tensor.dim(); ++i) sizes[i] = tensor.stride(i) == 0 ? 1 : sizes[i];
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const at::Tensor unexpanded =
      tensor.is_contiguous() ? tensor : tensor.as_strided(sizes, tensor.strides());
  const auto [min_value, max_value] = compute_min_max(unexpanded);
  const bool may_have_fractions = domain == ValueDomain::kIntegers && tensor.is_floating_point();
  return {name, min_value, max_value,
          !may_have_fractions || compute_min_max(unexpanded.frac()).second == 0};
}

template <class D>
void check_values(const D& /*distribution*/, const FillRequest& request) {
  if constexpr (requires { &D::check_values; }) {
    c10::SmallVector<ParameterBounds, kMaxOperandCount> inputs;
    for (const Input& input : request.inputs) {
      const bool is_count = HasIntegerFirstInput<D> && inputs.empty();
      inputs.push_back(compute_input_bounds(
          input, request.t, is_count ? ValueDomain::kIntegers : ValueDomain::kReals));
    }
    if constexpr (requires { &D::check_aten_values; }) {
      if (thread_parameter_range == ParameterRange::kAten) return D::check_aten_values(inputs);
    }
    D::check_values(get_dtype(request.t), inputs);
  }
}

}  // namespace

void check_layout(const at::Tensor& t, const char* name) {
  require(t.layout() == at::kStrided, name,
          " must be a dense tensor with layout Strided, but its layout is ", t.layout());
}

bool has_internal_overlap(const at::Tensor& t) {
  return has_static_sizes(t) && t.numel() > 0 && !t.is_non_overlapping_and_dense() &&
         make_memory_layout(t).has_internal_overlap();
}

void check_tensor(const at::Tensor& t, const char* name) {
  check_layout(t, name);
  if (has_data(t)) Backend::check_device(t.device());
  if (has_internal_overlap(t)) {
    throw_invalid_argument(name, " must not have elements that share memory, but has shape ",
                           t.sizes(), " and strides ", t.strides(), "; clone it first");
  }
}

void check_key(const at::Tensor& key) {
  if (key.scalar_type() != at::kLong && key.scalar_type() != at::kUInt64)
    throw_invalid_argument("key must be an int64 or uint64 tensor, but is ", get_dtype(key).name);
  check_layout(key, "key");
  require(key.dim() > 0 && key.sym_size(-1) == 2, "key must have shape [..., 2], but has shape ",
          key.sym_sizes());
}

void check_generator(const at::Generator& generator, at::Device device, EngineSpec engine,
                     const char* tensor_name) {
  const bool is_cpu_key_source = engine.accepts_any_generator() && generator.device().is_cpu();
  require(is_cpu_key_source || device.is_meta() || generator.device().type() == device.type(),
          "generator must be on ", tensor_name, "'s device, ", device, ", but is on ",
          generator.device());
}

void check_key_source(const at::Tensor& key, const std::optional<at::Generator>& generator,
                      const at::Tensor& t) {
  if (!key.defined()) return;
  require(!generator, "pass key or generator, not both");
  check_key(key);
  require(has_data(key) || !has_data(t), "key must hold data, but is on the meta device");
}

void check_row_keys(const at::Tensor& key, const at::Tensor& t, const char* name) {
  if (key.defined() && key.dim() > t.dim() && key.sym_size(-2) != 1) {
    throw_invalid_argument("key must have at most one key for each row of ", name,
                           ", but key has shape ", key.sym_sizes(), " and ", name, " has shape ",
                           t.sym_sizes());
  }
}

void check_keywords(const FillRequest& request, EngineSpec engine, bool has_foreach_key) {
  const auto& [t, distribution, generator, key, name, global_shape, global_offset, inputs,
               tensor_name] = request;
  if (key.defined() && has_static_sizes(key) && has_static_sizes(t))
    check_key_batch(key, t, tensor_name);
  if (generator) check_generator(*generator, t.device(), engine, tensor_name);
  check_shard_is_complete(global_shape, global_offset);
  if (global_shape && global_offset) {
    require(key.defined() || has_foreach_key,
            "global_shape needs a key, because a generator would advance between shards, but key "
            "is None");
    if (has_static_sizes(t)) check_shard(request, *global_shape, *global_offset);
  }
}

EngineSpec check_request(const FillRequest& request, bool has_foreach_key) {
  const at::Tensor& t = request.t;
  check_tensor(t, request.tensor_name);
  const Dtype dtype = get_dtype(t);
  std::visit([&](const auto& spec) { spec.check(dtype); }, request.distribution);
  check_key_source(request.key, request.generator, t);
  for (const Input& input : request.inputs) check_input(input, t);
  std::visit([&](const auto& spec) { check_values(spec, request); }, request.distribution);
  const EngineSpec engine = select_engine(request);
  check_keywords(request, engine, has_foreach_key);
  return engine;
}

}  // namespace gpurand::ops
