// Per-device properties and constant tables.
#pragma once

#include <cstddef>

#include "common/compat/aten/gpu_config.h"

namespace gpurand::gpu {

GpuConfig query_gpu_config(int device);

// Returns a copy of the constant `table` on `device`, which must be the current device. The copy is
// never freed. Only the first call for a table and device blocks.
const void* get_device_table(const void* table, size_t bytes, int device);

}  // namespace gpurand::gpu
