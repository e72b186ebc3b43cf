// The ops that create keys.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

namespace gpurand::ops {

// Returns the key that a portable fill of `t` would draw from `generator`, on t's device.
at::Tensor draw_key(const at::Tensor& t, const std::optional<at::Generator>& generator);

// Like draw_key, but returns the key on the CPU without a kernel launch, except during CUDA graph
// capture.
at::Tensor draw_key_without_launch(const at::Tensor& t,
                                   const std::optional<at::Generator>& generator);

// Derives a key from each pair of a key and an integer. The batch dimensions of `key` broadcast
// with `data`.
at::Tensor fold_in(const at::Tensor& key, const at::Tensor& data);

}  // namespace gpurand::ops
