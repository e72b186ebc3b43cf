// Parses the `engine` argument.
#pragma once

#include <charconv>
#include <string_view>

#include "common/check.h"
#include "common/compat/aten/launch_grid.h"
#include "common/compat/vendor/engine_table.h"

namespace gpurand::ops {

struct EngineSpec {
  enum Kind : uint8_t { kTorch, kPortable, kEmulatedGpu, kVendorEngine };

  Kind kind;
  GpuConfig gpu{};               // for kEmulatedGpu
  VendorEngine vendor_engine{};  // for kVendorEngine

  // Whether a generator on any device can supply the key.
  bool accepts_any_generator() const {
    return kind == kPortable ||
           (kind == kVendorEngine && vendor_engine.family == VendorEngine::kTausworthe);
  }

  // The remaining vendor engines are seeded and skipped ahead on the host.
  bool needs_host_key() const { return kind == kVendorEngine && !accepts_any_generator(); }
};

// Parses `text` of the form "SM_COUNT:THREADS_PER_SM".
inline GpuConfig parse_gpu_config(Vendor vendor, std::string_view text) {
  const auto parse_integer = [](std::string_view digits) {
    int value = 0;
    const char* end = std::to_address(digits.end());
    return std::from_chars(std::to_address(digits.begin()), end, value).ptr == end ? value : 0;
  };
  const size_t colon = text.find(':');
  const int sm_count = parse_integer(text.substr(0, colon));
  const int threads_per_sm =
      colon == std::string_view::npos ? 0 : parse_integer(text.substr(colon + 1));
  require(1 <= sm_count && sm_count <= 4096 && 256 <= threads_per_sm && threads_per_sm <= 4096,
          "engine needs sm_count from 1 to 4096 and threads_per_sm from 256 to 4096, but has '",
          text, "'");
  return {sm_count, static_cast<int16_t>(threads_per_sm), vendor};
}

inline EngineSpec parse_engine(std::string_view name) {
  if (name == "torch") return {EngineSpec::kTorch};
  if (name == "portable") return {EngineSpec::kPortable};
  const std::string_view gpu_text = name.substr(name.find(':') + 1);
  if (name.starts_with("torch_cuda:"))
    return {EngineSpec::kEmulatedGpu, parse_gpu_config(Vendor::kNvidia, gpu_text)};
  if (name.starts_with("torch_rocm:"))
    return {EngineSpec::kEmulatedGpu, parse_gpu_config(Vendor::kAmd, gpu_text)};
  for (const NamedEngine& entry : kVendorEngines) {
    if (name == entry.name)
      return {.kind = EngineSpec::kVendorEngine, .vendor_engine = entry.engine};
  }
  std::string vendor_names;
  for (const NamedEngine& entry : kVendorEngines)
    vendor_names.append(", '").append(entry.name).append("'");
  throw_invalid_argument("engine must be None, 'torch', 'portable'", vendor_names,
                         ", gpurand.torch_cuda(...) or gpurand.torch_rocm(...), but is '", name,
                         "'");
}

}  // namespace gpurand::ops
