// Converts a validated FillRequest to a backend's FillParams.
#pragma once

#include "common/fill_params.h"
#include "extension/runtime/backend.h"
#include "extension/runtime/fill_request.h"

namespace gpurand::ops {

Operand make_operand(const at::Tensor& tensor);

// Returns input.tensor on `device`. Throws for a CPU tensor during CUDA graph capture.
at::Tensor copy_input_to_device(const Input& input, at::Device device, const Backend& backend);

// Returns input.tensor on t's device, cloned if writing `t` could change it before it is read.
at::Tensor clone_if_overlapping(const Input& input, const at::Tensor& t, const Backend& backend);

// Keeps the request's inputs on the backend's device. The request must outlive the builder.
class FillParamsBuilder {
 public:
  FillParamsBuilder(const FillRequest& request, const Backend& backend);
  FillParamsBuilder(const FillRequest&& request, const Backend& backend) = delete;

  // The elements in row-major order, with their indices in the portable stream and their offsets
  // in `keys`, which may be undefined.
  TensorLayout make_stream_layout(const at::Tensor& keys) const;

  // The elements in the iteration order of ATen's bernoulli_(p), which defines their stream
  // indices. Dimensions are sorted by t's strides, except that two are not swapped if
  // `operand_strides` has the opposite order.
  TensorLayout make_aten_layout(at::IntArrayRef operand_strides) const;

  // The result refers to `layout` and to the request.
  FillParams build_params(const TensorLayout& layout) const;
  FillParams build_params(const TensorLayout&& layout) const = delete;

 private:
  // Each input's stride along dimension `dim` of t, after broadcasting.
  OperandOffsets get_input_strides(int64_t dim) const;

  const FillRequest& request_;
  c10::SmallVector<at::Tensor, kMaxOperandCount> tensors_;
};

}  // namespace gpurand::ops
