// The checks that a call must pass before it writes a tensor or advances a generator. Each throws
// std::invalid_argument. `name` and `tensor_name` are the tensor's name in error messages.
#pragma once

#include "extension/runtime/engine_spec.h"
#include "extension/runtime/fill_request.h"

namespace gpurand::ops {

// Whether two elements of `t` share memory. False for symbolic sizes.
bool has_internal_overlap(const at::Tensor& t);

// Checks that `t` has the strided layout.
void check_layout(const at::Tensor& t, const char* name = "t");

// Checks that `t` can be written: it is strided, on a supported device, and has no overlap.
void check_tensor(const at::Tensor& t, const char* name = "t");

// Checks the dtype, layout and last dimension of `key`.
void check_key(const at::Tensor& key);

// Checks `key` for a fill of `t`, if it is defined, and that there is then no `generator`.
void check_key_source(const at::Tensor& key, const std::optional<at::Generator>& generator,
                      const at::Tensor& t);

// Checks that `key`, if it is defined, does not vary along the last dimension of `t`.
void check_row_keys(const at::Tensor& key, const at::Tensor& t, const char* name);

// Checks that `engine` can use `generator` for a tensor on `device`.
void check_generator(const at::Generator& generator, at::Device device, EngineSpec engine,
                     const char* tensor_name = "t");

// Checks the key's batch shape, the generator's device and the shard. `has_foreach_key` is true if
// the request is part of a foreach op that has a key for its list.
void check_keywords(const FillRequest& request, EngineSpec engine, bool has_foreach_key = false);

// Checks every field of `request`, and returns the engine to use.
EngineSpec check_request(const FillRequest& request, bool has_foreach_key = false);

}  // namespace gpurand::ops
