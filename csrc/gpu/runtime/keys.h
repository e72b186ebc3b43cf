// Key operations on the GPU. Each enqueues work on `stream` and returns without waiting.
#pragma once

#include <cstdint>

#include "common/key_source.h"
#include "gpu/runtime/stream.h"
#include "gpurand/key.h"

namespace gpurand::gpu {

// Writes the first key of `source` to `out`, in device memory.
void store_key_source(const KeySource& source, Key* out, Stream stream);

// Computes out[i] = fold_in(keys[i], data[i]) for each i below `count`.
void fold_in(const Key* keys, const uint64_t* data, Key* out, int64_t count, Stream stream);

}  // namespace gpurand::gpu
