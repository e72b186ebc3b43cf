// Validates and runs draw_key and fold_in.
#include "extension/ops/keys.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/empty.h>

#include "extension/runtime/key_resolver.h"
#include "extension/runtime/validation.h"

namespace gpurand::ops {
namespace {

KeyResolver resolve_generator_key(const at::Tensor& t,
                                  const std::optional<at::Generator>& generator) {
  Backend::check_device(t.device());
  if (generator) check_generator(*generator, t.device(), {EngineSpec::kPortable});
  return {/*key=*/{}, generator, t, Backend(t.device())};
}

}  // namespace

at::Tensor draw_key(const at::Tensor& t, const std::optional<at::Generator>& generator) {
  return store_key(resolve_generator_key(t, generator).get_source(), t.device());
}

at::Tensor draw_key_without_launch(const at::Tensor& t,
                                   const std::optional<at::Generator>& generator) {
  return resolve_generator_key(t, generator).to_tensor(t.device());
}

at::Tensor fold_in(const at::Tensor& key, const at::Tensor& data) {
  check_key(key);
  if (!at::isIntegralType(data.scalar_type(), /*includeBool=*/false))
    throw_invalid_argument("data must hold integers, but is ", get_dtype(data).name);
  const at::Device device = key.is_cpu() ? data.device() : key.device();
  Backend::check_device(device);
  const Backend backend(device);

  auto sizes = at::infer_size(key.sizes().slice(0, key.dim() - 1), data.sizes());
  const at::Tensor integers = copy_to_device(data, device).to(at::kLong).expand(sizes).contiguous();
  sizes.push_back(2);
  const at::Tensor parent_keys = copy_to_device(key, device).expand(sizes).contiguous();
  at::Tensor child_keys = at::empty(sizes, parent_keys.options());
  if (integers.numel() > 0) {
    backend.fold_in(static_cast<const Key*>(parent_keys.const_data_ptr()),
                    static_cast<const uint64_t*>(integers.const_data_ptr()),
                    static_cast<Key*>(child_keys.mutable_data_ptr()), integers.numel());
  }
  return child_keys;
}

}  // namespace gpurand::ops
