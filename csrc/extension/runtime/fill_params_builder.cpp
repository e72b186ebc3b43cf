// Prepares the inputs of a fill, and computes the layouts in which the backends traverse them.
#include "extension/runtime/fill_params_builder.h"

#include "extension/runtime/override_state.h"
#include "extension/runtime/sharding.h"
#include "extension/tensor/layout_conversion.h"
#include "extension/tensor/memory_overlap.h"

namespace gpurand::ops {

Operand make_operand(const at::Tensor& tensor) {
  return {tensor.const_data_ptr(), 0, Operand::get_format(get_dtype(tensor)),
          static_cast<uint8_t>(tensor.element_size())};
}

at::Tensor copy_input_to_device(const Input& input, at::Device device, const Backend& backend) {
  require(!input.tensor.is_cpu() || !backend.is_capturing(), input.name,
          " is on cpu during CUDA graph capture, so its value would be captured as a constant. "
          "Move it to ",
          device, ".");
  return copy_to_device(input.tensor, device);
}

at::Tensor clone_if_overlapping(const Input& input, const at::Tensor& t, const Backend& backend) {
  const at::Tensor tensor = copy_input_to_device(input, t.device(), backend);
  // An element may overwrite the input at the same index, but no other.
  return !is_same_view(tensor, t) && has_memory_overlap(tensor, t) ? tensor.clone() : tensor;
}

FillParamsBuilder::FillParamsBuilder(const FillRequest& request, const Backend& backend)
    : request_(request) {
  for (const Input& input : request.inputs)
    tensors_.push_back(input.tensor.defined() ? clone_if_overlapping(input, request.t, backend)
                                              : at::Tensor());
}

OperandOffsets FillParamsBuilder::get_input_strides(int64_t dim) const {
  OperandOffsets strides{};
  for (size_t input_index = 0; input_index < tensors_.size(); ++input_index) {
    const at::Tensor& tensor = tensors_[input_index];
    const int64_t input_dim = tensor.defined() ? dim - request_.t.dim() + tensor.dim() : -1;
    if (input_dim >= 0 && tensor.size(input_dim) > 1)
      strides.values[input_index] = tensor.stride(input_dim);
  }
  return strides;
}

TensorLayout FillParamsBuilder::make_stream_layout(const at::Tensor& keys) const {
  TensorLayout layout;
  const int64_t component_count = push_components(request_.t, layout, {.memory = 1, .index = 1});
  push_stream_dimensions(layout, request_, keys, request_.t.dim(), component_count,
                         [&](int64_t dim) { return get_input_strides(dim); });
  return layout;
}

TensorLayout FillParamsBuilder::make_aten_layout(at::IntArrayRef operand_strides) const {
  const at::Tensor& t = request_.t;
  at::DimVector dim_order;
  for (int64_t i = 0; i < t.dim(); ++i) {
    if (t.size(i) > 1) dim_order.push_back(i);
  }
  for (size_t i = 0; i < dim_order.size(); ++i) {
    for (size_t j = i + 1; j < dim_order.size(); ++j) {
      const int64_t outer_dim = dim_order[i], inner_dim = dim_order[j];
      if (t.stride(outer_dim) < t.stride(inner_dim) &&
          operand_strides[outer_dim] <= operand_strides[inner_dim])
        std::swap(dim_order[i], dim_order[j]);
    }
  }
  TensorLayout layout;
  for (auto i = dim_order.rbegin(); i != dim_order.rend(); ++i)
    layout.push(
        {t.size(*i),
         {.memory = t.stride(*i), .index = layout.numel(), .operands = get_input_strides(*i)}});
  return layout;
}

FillParams FillParamsBuilder::build_params(const TensorLayout& layout) const {
  FillParams params{
      request_.distribution, get_dtype(request_.t), request_.t.mutable_data_ptr(), layout, {},
      thread_parameter_range};
  for (int input_index = 0; input_index < std::ssize(tensors_); ++input_index) {
    const at::Tensor& tensor = tensors_[input_index];
    params.operands[input_index] = tensor.defined()
                                       ? make_operand(tensor)
                                       : Operand{.scalar = request_.inputs[input_index].scalar};
  }
  return params;
}

}  // namespace gpurand::ops
