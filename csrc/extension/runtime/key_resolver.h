// Resolves a call's `key` and `generator` arguments to keys that a backend can read.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>

#include "extension/runtime/backend.h"
#include "gpurand/key.h"

namespace gpurand::ops {

// Keeps the keys for a fill of `t` in memory that t's backend can read.
class KeyResolver {
 public:
  KeyResolver() = default;

  // If `key` is undefined, draws one from `generator` or the default generator, which advances.
  KeyResolver(const at::Tensor& key, const std::optional<at::Generator>& generator,
              const at::Tensor& t, const Backend& backend);

  const at::Tensor& get_tensor() const { return tensor_; }  // undefined for a generator's key
  const KeySource& get_source() const { return source_; }

  // Returns the keys as a tensor. A generator's key is on the CPU, except during CUDA graph
  // capture, when it is on `device`.
  at::Tensor to_tensor(at::Device device) const;

 private:
  at::Tensor tensor_;
  KeySource source_;
};

// Returns a new tensor on `device` that contains the key of `source`.
at::Tensor store_key(const KeySource& get_source, at::Device device);

// Returns `key` as a CPU tensor, without calling the dispatcher.
at::Tensor make_host_key(Key key);

}  // namespace gpurand::ops
