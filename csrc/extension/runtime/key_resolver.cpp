// Copies keys to a fill's device, or draws them from a generator.
#include "extension/runtime/key_resolver.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>

#include "extension/runtime/generator_access.h"
#include "extension/runtime/override_state.h"
#include "extension/tensor/tensor_utils.h"

namespace gpurand::ops {

at::Tensor store_key(const KeySource& source, at::Device device) {
  at::Tensor key = at::empty({2}, at::device(device).dtype(at::kLong));
  Backend(device).store_key_source(source, static_cast<Key*>(key.mutable_data_ptr()));
  return key;
}

KeyResolver::KeyResolver(const at::Tensor& key, const std::optional<at::Generator>& generator,
                         const at::Tensor& t, const Backend& backend)
    : tensor_(key) {
  if (!key.defined()) {
    const bool is_portable = get_portable_state().is_enabled();
    at::Generator source_generator =
        get_generator_or_default(generator, is_portable ? at::Device(at::kCPU) : t.device());
    if ((is_portable || source_generator.device().is_cpu()) && backend.is_capturing()) {
      throw_invalid_argument(
          is_portable
              ? "portable mode derives keys on the host, so during CUDA graph capture the key "
                "would be captured as a constant. Sample before the capture, or pass key= on "
              : "generator is on cpu during CUDA graph capture, so its key would be captured as a "
                "constant. Pass a CUDA generator, or key= on ",
          t.device(), ".");
    }
    source_ = draw_next_key(std::move(source_generator));
    return;
  }
  // A single CPU key is passed to the kernel by value.
  const bool is_host_key = key.is_cpu() && key.dim() == 1;
  if (!is_host_key) tensor_ = copy_to_device(key, t.device());
  if (!is_host_key && tensor_.is_alias_of(t)) tensor_ = tensor_.clone();
  const auto* seeds = static_cast<const uint64_t*>(tensor_.const_data_ptr());
  source_ = {.seeds = seeds, .offsets = seeds + tensor_.stride(-1)};
  if (is_host_key) source_ = {.key = source_.load()};
}

at::Tensor KeyResolver::to_tensor(at::Device device) const {
  if (tensor_.defined()) return tensor_;
  return source_.seeds == nullptr ? make_host_key(source_.key) : store_key(source_, device);
}

at::Tensor make_host_key(Key key) {
  at::Tensor tensor = at::detail::empty_cpu({2}, at::kLong);
  *static_cast<Key*>(tensor.mutable_data_ptr()) = key;
  return tensor;
}

}  // namespace gpurand::ops
