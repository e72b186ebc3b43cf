#pragma once

namespace gpurand::gpu {

// A cudaStream_t or hipStream_t, opaque so that callers need no GPU runtime header.
using Stream = void*;

}  // namespace gpurand::gpu
