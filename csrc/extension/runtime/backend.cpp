// Selects the CPU or GPU implementation of each Backend method.
#include "extension/runtime/backend.h"

#include <ATen/Version.h>
#include <ATen/ops/empty.h>

#include <array>
#include <atomic>

#include "gpu/backend.h"
#include "gpu/sampling/row_ops.h"
#include "gpurand/stream.h"

#ifdef GPURAND_GPU
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAStream.h>
#endif

namespace gpurand::ops {
namespace {

#ifdef GPURAND_GPU
constexpr bool kHasGpu = true;
gpu::Stream get_current_stream() { return c10::cuda::getCurrentCUDAStream().stream(); }
bool is_stream_capturing() {
  return c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
}
#else
constexpr bool kHasGpu = false;
gpu::Stream get_current_stream() { return nullptr; }
bool is_stream_capturing() { return false; }
#endif

}  // namespace

cpu::Isa get_cpu_isa() {
  static const cpu::Isa isa = [] {
    const std::string name = at::get_cpu_capability();
    if (name == "AVX512") return cpu::Isa::kAvx512;
    return name == "AVX2" ? cpu::Isa::kAvx2 : cpu::Isa::kBaseline;
  }();
  return isa;
}

void Backend::check_device(at::Device device) {
  require(device.is_cpu() || device.is_cuda(),
          "tensors must be on a cpu or cuda device, but the device is ", device);
  require(device.is_cpu() || kHasGpu, "the device is ", device,
          ", but this build has no GPU kernels. Reinstall gpurand on a machine with the CUDA or "
          "ROCm toolkit.");
}

Backend::Backend(at::Device device) : device_(device) {
  if (!device.is_cpu()) guard_.reset_device(device);
}

bool Backend::is_capturing() const { return device_.is_cuda() && is_stream_capturing(); }

GpuConfig Backend::get_gpu_config() const {
  static std::array<std::atomic<GpuConfig>, std::numeric_limits<at::DeviceIndex>::max()>
      cached_configs;
  std::atomic<GpuConfig>& config = cached_configs.at(device_.index());
  if constexpr (kHasGpu) {
    if (config.load().sm_count == 0) config = gpu::query_gpu_config(device_.index());
  }
  return config;
}

const void* Backend::get_device_table(const void* table, [[maybe_unused]] size_t bytes) const {
#ifdef GPURAND_GPU
  if (device_.is_cuda()) {
    // The first call allocates and copies, and may occur during CUDA graph capture.
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed_capture(cudaStreamCaptureModeRelaxed);
    return gpu::get_device_table(table, bytes, device_.index());
  }
#endif
  return table;
}

void Backend::fill_portable(const FillParams& params, const KeySource& keys) const {
  if (device_.is_cpu()) return cpu::fill_portable(params, keys, get_cpu_isa());
  if constexpr (kHasGpu) gpu::fill_portable(params, keys, get_current_stream());
}

void Backend::fill_aten_grid(const FillParams& params, const AtenLaunchGrid& grid,
                             const KeySource& key) const {
  if (device_.is_cpu()) return cpu::fill_aten_grid(params, grid, key.load(), get_cpu_isa());
  if constexpr (kHasGpu) gpu::fill_aten_grid(params, grid, key, get_current_stream());
}

void Backend::run_aten_elementwise(const FillParams& params, const KeySource& key) const {
  if constexpr (kHasGpu) gpu::run_aten_elementwise(params, key, get_current_stream());
}

void Backend::run_foreach(const ForeachParams& params, const ForeachKeys& keys) const {
  if constexpr (kHasGpu) gpu::run_foreach(params, keys, get_current_stream());
}

void Backend::fill_with_vendor_engine(const WordOrdering& ordering,
                                      const VendorConversion& conversion) const {
  if (device_.is_cpu()) return cpu::fill_with_vendor_engine(ordering, conversion, get_cpu_isa());
  if constexpr (kHasGpu) gpu::fill_with_vendor_engine(ordering, conversion, get_current_stream());
}

void Backend::fill_sobol(const SobolParams& params) const {
  if (device_.is_cpu()) return cpu::fill_sobol(params, get_cpu_isa());
  if constexpr (kHasGpu) gpu::fill_sobol(params, get_current_stream());
}

void Backend::sample_categorical(const CategoricalParams& params) const {
  if (device_.is_cpu()) return cpu::sample_categorical(params, get_cpu_isa());
  const int split_count = gpu::count_splits_per_row(params, get_gpu_config().sm_count);
  const at::Tensor temp_storage =
      at::empty({split_count > 1 ? split_count * params.rows.count : 0, sizeof(ScoredIndex)},
                at::device(device_).dtype(at::kByte));
  if constexpr (kHasGpu)
    gpu::sample_categorical(params, split_count,
                            static_cast<ScoredIndex*>(temp_storage.mutable_data_ptr()),
                            get_current_stream());
}

void Backend::run_step(const MultinomialStep& step) const {
  if (device_.is_cpu()) return cpu::run_multinomial_step(step, get_cpu_isa());
  if constexpr (kHasGpu) gpu::run_multinomial_step(step, get_current_stream());
}

void Backend::normalize(const NormalizeRowsParams& params) const {
  if (device_.is_cpu()) return cpu::normalize_rows(params, get_cpu_isa());
  if constexpr (kHasGpu) gpu::normalize_rows(params, get_current_stream());
}

void Backend::permute(const RandpermParams& params) const {
  if (device_.is_cpu()) return cpu::fill_randperm(params, get_cpu_isa());
  if constexpr (kHasGpu) gpu::fill_randperm(params, get_current_stream());
}

void Backend::store_key_source(const KeySource& source, Key* out) const {
  if (device_.is_cpu()) {
    *out = source.load();
  } else if constexpr (kHasGpu) {
    gpu::store_key_source(source, out, get_current_stream());
  }
}

void Backend::fold_in(const Key* keys, const uint64_t* data, Key* out, int64_t count) const {
  if (device_.is_cpu()) {
    std::transform(keys, keys + count, data, out, gpurand::fold_in);
  } else if constexpr (kHasGpu) {
    gpu::fold_in(keys, data, out, count, get_current_stream());
  }
}

}  // namespace gpurand::ops
