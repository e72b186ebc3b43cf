// Converts torch's dtypes, reduces tensors to their bounds, and copies them between devices.
#include "extension/tensor/tensor_utils.h"

#include <ATen/ops/empty.h>

#include <algorithm>

#include "common/parameter_checks.h"

namespace gpurand::ops {
namespace {

Dtype::Kind get_dtype_kind(at::ScalarType type) {
  switch (type) {
    case at::kBool:
      return Dtype::kBool;
    case at::kHalf:
    case at::kFloat:
    case at::kDouble:
      return Dtype::kFloat;
    case at::kBFloat16:
      return Dtype::kBFloat;
    case at::kFloat8_e4m3fn:
      return Dtype::kFloat8E4M3;
    case at::kFloat8_e5m2:
      return Dtype::kFloat8E5M2;
    default:
      if (!at::isIntegralType(type, /*includeBool=*/false)) return Dtype::kOther;
      return at::isSignedType(type) ? Dtype::kSigned : Dtype::kUnsigned;
  }
}

std::string_view get_dtype_name(at::ScalarType type) {
  static const auto names = [] {
    std::array<std::string, static_cast<size_t>(at::ScalarType::Undefined)> dtype_names;
    for (size_t i = 0; i < dtype_names.size(); ++i) {
      dtype_names[i] = c10::getDtypeNames(static_cast<at::ScalarType>(i)).first;
    }
    return dtype_names;
  }();
  return names[static_cast<int>(type)];
}

}  // namespace

Dtype get_dtype(const at::Tensor& t) {
  const at::ScalarType real_type = c10::toRealValueType(t.scalar_type());
  return {get_dtype_kind(real_type), static_cast<int>(c10::elementSize(real_type)), t.is_complex(),
          get_dtype_name(t.scalar_type()),
          real_type == at::kFloat8_e4m3fn && !c10::Float8_e4m3fn(1e3f).isnan()};
}

bool has_data(const at::Tensor& t) {
  return !t.has_storage() || t.storage().device_type() != at::kMeta;
}

bool has_static_sizes(const at::Tensor& t) {
  return !t.defined() || !t.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
}

std::pair<double, double> compute_min_max(const at::Tensor& t) {
  // For up to 512 elements, a loop is faster than aminmax and its two result tensors.
  if (t.is_cpu() && t.scalar_type() == at::kFloat && t.numel() <= 512 && t.is_contiguous() &&
      !t.is_neg() && !is_subclass(t) && t.numel() > 0) {
    const std::span values(t.const_data_ptr<float>(), t.numel());
    if (std::ranges::any_of(values, [](float x) { return std::isnan(x); })) return {NAN, NAN};
    const auto [min_value, max_value] = std::ranges::minmax(values);
    return {min_value, max_value};
  }
  const auto [min_value, max_value] = t.aminmax();
  if (t.scalar_type() == at::kLong)
    return {convert_count_to_double(min_value.item<int64_t>()),
            convert_count_to_double(max_value.item<int64_t>())};
  return {min_value.item<double>(), max_value.item<double>()};
}

at::Tensor allocate_strided_like(const at::Tensor& t) {
  return t.new_empty_strided_symint(t.sym_sizes(), t.sym_strides());
}

at::Tensor copy_to_pinned_memory(const at::Tensor& tensor) {
  return at::empty(tensor.sizes(), tensor.options().pinned_memory(true)).copy_(tensor);
}

at::Tensor copy_to_device(const at::Tensor& tensor, at::Device device) {
  if (tensor.device() == device) return tensor;
  if (!tensor.is_cpu()) return tensor.to(device);
  return copy_to_pinned_memory(tensor).to(device, /*non_blocking=*/true);
}

}  // namespace gpurand::ops
