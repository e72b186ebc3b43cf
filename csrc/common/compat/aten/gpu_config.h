// The properties of a GPU on which ATen's random numbers depend.
#pragma once

#include <cstdint>
#include <type_traits>

namespace gpurand {

enum class Vendor : uint8_t { kNvidia, kAmd };

// The GPU vendor that this build targets. torch's build defines the macro for host code too.
#ifdef __HIP_PLATFORM_AMD__
inline constexpr Vendor kVendor = Vendor::kAmd;
#else
inline constexpr Vendor kVendor = Vendor::kNvidia;
#endif

struct alignas(8) GpuConfig {
  int sm_count;
  int16_t threads_per_sm;
  Vendor vendor;
};

}  // namespace gpurand
