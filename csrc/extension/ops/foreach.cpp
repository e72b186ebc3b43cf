// Groups a list's tensors into multi-tensor GPU launches, and fills the others one at a time.
#include "extension/ops/foreach.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/arange.h>

#include <map>

#include "extension/ops/keys.h"
#include "extension/runtime/fill_params_builder.h"
#include "extension/runtime/key_resolver.h"
#include "extension/runtime/validation.h"

namespace gpurand::ops {
namespace {

void check_foreach_requests(std::span<FillRequest> requests, const at::Tensor& key) {
  const auto tensor_count = static_cast<int64_t>(requests.size());
  const at::Tensor& first_tensor = requests[0].t;
  check_key_source(key, requests[0].generator, first_tensor);
  if (key.defined() && has_static_sizes(key)) {
    require(key.dim() == 1 || (key.dim() == 2 && key.size(0) == tensor_count),
            "key must have shape [2] or [", tensor_count, ", 2], but has shape ", key.sizes());
  }
  for (const FillRequest& request : requests) {
    require(request.t.device() == first_tensor.device(),
            "the tensors of t must be on one device, but are on ", first_tensor.device(), " and ",
            request.t.device());
    for (const auto& [name, tensor, scalar, is_first_tensor] : request.inputs) {
      if (tensor.defined() && tensor.dim() > 0 && tensor.device() != first_tensor.device()) {
        throw_invalid_argument("the tensors of ", name, " must be on t's device, ",
                               first_tensor.device(), ", but one is on ", tensor.device());
      }
    }
    check_request(request, /*has_foreach_key=*/key.defined());
  }
}

// Copies each 0-dim input that is on another device, once for all requests that share it.
void copy_shared_inputs_to_device(std::span<FillRequest> requests, const Backend& backend) {
  std::map<const void*, at::Tensor> device_copies;
  for (FillRequest& request : requests) {
    for (Input& input : request.inputs) {
      if (!input.tensor.defined() || input.tensor.device() == request.t.device()) continue;
      at::Tensor& copy = device_copies[input.tensor.unsafeGetTensorImpl()];
      if (!copy.defined()) copy = copy_input_to_device(input, request.t.device(), backend);
      input.tensor = copy;
    }
  }
}

// Requests share a launch if their outputs have the same dtype, and their first inputs are read in
// the same precision.
std::pair<at::ScalarType, bool> get_launch_group(const FillRequest& request) {
  return {request.t.scalar_type(), request.inputs[0].tensor.scalar_type() == at::kDouble};
}

}  // namespace

void run_foreach_requests(std::span<FillRequest> requests, const at::Tensor& key) {
  check_foreach_requests(requests, key);
  const at::Tensor& first_tensor = requests[0].t;
  if (!has_data(first_tensor)) return;

  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const Backend backend(first_tensor.device());
  copy_shared_inputs_to_device(requests, backend);
  const KeyResolver keys(key, requests[0].generator, first_tensor, backend);
  // With a single key, tensor i uses fold_in(key, i).
  const bool needs_fold_in = !key.defined() || key.dim() == 1;

  std::map<std::pair<at::ScalarType, bool>, ForeachParams> launches;
  at::Tensor tensor_keys;
  for (size_t i = 0; i < requests.size(); ++i) {
    FillRequest& request = requests[i];
    if (request.t.numel() == 0) continue;
    const FillParamsBuilder builder(request, backend);
    const TensorLayout layout = builder.make_stream_layout(/*keys=*/{});
    const FillParams params = builder.build_params(layout);
    if (const auto foreach_tensor =
            first_tensor.is_cpu() ? std::nullopt : ForeachTensor::from_params(params, layout, i);
        foreach_tensor && foreach_tensor->fills_warps()) {
      const ForeachParams launch{params.distribution, params.dtype, params.operands};
      launches.try_emplace(get_launch_group(request), launch)
          .first->second.tensors.push_back(*foreach_tensor);
      continue;
    }
    if (!tensor_keys.defined()) {
      tensor_keys = keys.to_tensor(first_tensor.device());
      if (needs_fold_in)
        tensor_keys = fold_in(
            tensor_keys, at::arange(std::ssize(requests), tensor_keys.options().dtype(at::kLong)));
    }
    const auto* seeds =
        static_cast<const uint64_t*>(tensor_keys.const_data_ptr()) + i * tensor_keys.stride(0);
    const KeySource tensor_key{.seeds = seeds, .offsets = seeds + tensor_keys.stride(1)};
    backend.fill_portable(params, tensor_keys.is_cpu() ? KeySource{tensor_key.load()} : tensor_key);
  }
  for (const auto& [launch_group, launch] : launches)
    backend.run_foreach(launch, {keys.get_source(), needs_fold_in,
                                 needs_fold_in ? 0 : keys.get_tensor().stride(0)});
}

}  // namespace gpurand::ops
