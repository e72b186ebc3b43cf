// Forwards work to the CPU or GPU backend of a device.
#pragma once

#include <c10/core/DeviceGuard.h>

#include "common/layout/foreach_tensor.h"
#include "cpu/sampling/row_ops.h"

namespace gpurand::ops {

// The instruction set that ATen's CPU kernels use, which ATEN_CPU_CAPABILITY can lower.
cpu::Isa get_cpu_isa();

// Makes `device` the current device for the object's lifetime. GPU work uses the current stream.
class Backend {
 public:
  // Throws unless this build has kernels for `device`.
  static void check_device(at::Device device);

  explicit Backend(at::Device device);

  // Whether the device's current stream is capturing a CUDA graph.
  bool is_capturing() const;
  GpuConfig get_gpu_config() const;

  // Returns an address at which the device can read `table`, which must never change or move.
  const void* get_device_table(const void* table, size_t bytes) const;

  void fill_portable(const FillParams& params, const KeySource& keys) const;
  void fill_aten_grid(const FillParams& params, const AtenLaunchGrid& grid,
                      const KeySource& key) const;
  void run_aten_elementwise(const FillParams& params, const KeySource& key) const;  // GPU only
  void run_foreach(const ForeachParams& params, const ForeachKeys& keys) const;     // GPU only
  void fill_with_vendor_engine(const WordOrdering& ordering,
                               const VendorConversion& conversion) const;
  void fill_sobol(const SobolParams& params) const;
  void sample_categorical(const CategoricalParams& params) const;
  void run_step(const MultinomialStep& step) const;
  void normalize(const NormalizeRowsParams& params) const;
  void permute(const RandpermParams& params) const;
  void store_key_source(const KeySource& source, Key* out) const;
  void fold_in(const Key* keys, const uint64_t* data, Key* out, int64_t count) const;

 private:
  at::Device device_;
  c10::OptionalDeviceGuard guard_;
};

}  // namespace gpurand::ops
