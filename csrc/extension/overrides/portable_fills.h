// The overrides of ATen's in-place fills, bernoulli and randperm.
#pragma once

#include <torch/library.h>

#include <string>
#include <vector>

namespace gpurand::ops {

// These two accept parameters that are infinite, NaN or outside the range of self's dtype.
at::Tensor& fill_extended_uniform(at::Tensor& self, double from, double to,
                                  std::optional<at::Generator> generator);
at::Tensor& fill_extended_normal(at::Tensor& self, double mean, double stddev,
                                 std::optional<at::Generator> generator);

// Appends the name of each op that it overrides to `op_names`.
void register_portable_fills(torch::Library& library, std::vector<std::string>& op_names);

}  // namespace gpurand::ops
