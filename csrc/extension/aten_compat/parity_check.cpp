// Compares gpurand's kernels with ATen's on sample tensors, and caches each result.
#include "extension/aten_compat/parity_check.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/linspace.h>

#include "extension/aten_compat/aten_fallback.h"
#include "extension/aten_compat/compatible_fill.h"
#include "extension/runtime/backend.h"
#include "extension/runtime/generator_access.h"
#include "extension/runtime/override_state.h"

namespace gpurand::ops {
namespace {

// The newest release whose CUDA distribution headers are those of .ci/torch-headers.sha256.
constexpr int kNewestReviewedRelease = 216;

// An op of aten that gpurand emulates, with the parameters that the comparison uses.
struct ParityCase {
  std::string_view op_name;
  DistributionSpec distribution;
};

constexpr ParityCase kParityCases[] = {
    {"uniform_", UniformSpec{-0.3, 1.7}},
    {"bernoulli_.float", BernoulliSpec{0.3}},
    {"bernoulli_.Tensor", TensorBernoulliSpec{{Dtype::kFloat, 4}}},
    {"normal_", NormalSpec{0.3, 1.7}},
    {"exponential_", ExponentialSpec{1.7}},
};

const ParityCase& find_parity_case(const DistributionSpec& distribution) {
  return *std::ranges::find(kParityCases, distribution.index(),
                            [](const ParityCase& entry) { return entry.distribution.index(); });
}

std::atomic<ParityStatus>& get_cached_status(const FillRequest& request) {
  // Index 0 is the CPU. The table is zero-initialized, so unused devices take no physical memory.
  static std::atomic<ParityStatus> statuses[2 + std::numeric_limits<at::DeviceIndex>::max()]
                                           [std::size(kParityCases)]
                                           [static_cast<size_t>(at::ScalarType::NumOptions)];
  return statuses[request.t.is_cpu() ? 0 : 1 + request.t.get_device()]
                 [&find_parity_case(request.distribution) - kParityCases]
                 [static_cast<size_t>(request.t.scalar_type())];
}

// Values from the CPU math library depend on torch's release and on its compiler.
bool needs_cpu_math_library(const FillRequest& request) {
  return request.t.is_cpu() && needs_math_library(request.distribution);
}

bool has_emulating_kernel(const FillRequest& request) {
  const at::Tensor& t = request.t;
  if (needs_cpu_math_library(request)) {
    const bool has_groups = t.numel() >= AtenCpuNormal<float>::kGroupSize && t.is_contiguous();
    return get_cpu_isa() != cpu::Isa::kBaseline && t.element_size() < 8 && !t.is_complex() &&
           (has_groups || !std::holds_alternative<NormalSpec>(request.distribution));
  }
  if (!t.is_cpu()) return has_gpu_aten_kernel(request.distribution, kVendor);
  // Before 2.12, torch's CPU kernel generated 16-bit uniforms from as few bits as the dtype has.
  if (std::holds_alternative<UniformSpec>(request.distribution) && get_dtype(t).bytes == 2)
    return kTorchRelease >= 212;
  return true;
}

// Compares the values and the generator's final state.
bool equals_aten_fill(const DistributionSpec& distribution, int64_t size,
                      at::TensorOptions options) {
  const at::Tensor actual = at::empty({size}, options), expected = at::empty({size}, options);
  const at::Generator actual_generator = make_seeded_generator(options.device(), size);
  const at::Generator expected_generator = actual_generator.clone();
  FillRequest request{.t = actual, .distribution = distribution, .generator = actual_generator};
  if (std::holds_alternative<TensorBernoulliSpec>(distribution))
    request.inputs = {{"p", at::linspace(0, 1, size, options.dtype(at::kFloat))}};
  fill_aten_compatible(request);
  fill_with_aten({.t = expected,
                  .distribution = distribution,
                  .generator = expected_generator,
                  .inputs = request.inputs});
  return actual.equal(expected) &&
         actual_generator.get_state().equal(expected_generator.get_state());
}

ParityStatus compare_with_aten(const FillRequest& request) {
  // The caller's dispatch modes, transforms and autocast, and gpurand's overrides, must not apply.
  const c10::impl::ForceDispatchKeyGuard default_keys(c10::default_included_set,
                                                      c10::default_excluded_set | c10::python_ks);
  const ScopedAssignment bypass(thread_bypasses_overrides, true);

  const auto& [op_name, distribution] = find_parity_case(request.distribution);
  const at::Device device = request.t.device();
  // A complex tensor is filled as its real view, and ATen has no kernel for wide unsigned types.
  const at::ScalarType dtype = at::isBarebonesUnsignedType(request.t.scalar_type())
                                   ? at::kLong
                                   : c10::toRealValueType(request.t.scalar_type());
  const auto is_equal = [&, &distribution = distribution](int64_t size, at::ScalarType type) {
    return equals_aten_fill(distribution, size, at::device(device).dtype(type));
  };
  if (needs_cpu_math_library(request)) {
    // Rounding to 16 bits would hide a difference of 1 ULP in float32.
    return is_equal(20'001, at::kFloat) && is_equal(20'001, dtype) ? ParityStatus::kEqual
                                                                   : ParityStatus::kNoKernel;
  }
  // On a GPU, ATen's layout depends on whether the tensor occupies every multiprocessor.
  if (is_equal(1001, dtype) && is_equal(device.is_cpu() ? 7 : 2'500'001, dtype))
    return ParityStatus::kEqual;
  TORCH_WARN("gpurand: this torch generates different values for aten::", op_name, " with dtype ",
             get_dtype(request.t).name, " on ", device, ", so those calls run torch's kernel");
  return ParityStatus::kDifferent;
}

// kUnknown during a CUDA graph capture, which forbids the comparison's synchronization.
ParityStatus get_parity_status(const FillRequest& request) {
  if (!has_emulating_kernel(request)) return ParityStatus::kNoKernel;
  std::atomic<ParityStatus>& status = get_cached_status(request);
  if (status == ParityStatus::kUnknown && !Backend(request.t.device()).is_capturing())
    status = compare_with_aten(request);
  return status;
}

}  // namespace

bool needs_aten_fallback(const FillRequest& request) {
  const bool is_reviewed =
      kTorchRelease <= kNewestReviewedRelease &&
      (request.t.is_cpu() ? !needs_cpu_math_library(request) : kVendor != Vendor::kAmd);
  if (!is_reviewed) return !has_verified_parity(request);
  return !has_emulating_kernel(request) || get_cached_status(request) == ParityStatus::kDifferent;
}

bool has_verified_parity(const FillRequest& request) {
  return get_parity_status(request) == ParityStatus::kEqual;
}

ParityStatus check_aten_parity(std::string_view op_name, at::ScalarType dtype, at::Device device) {
  const auto* entry = std::ranges::find(kParityCases, op_name, &ParityCase::op_name);
  require(entry != std::end(kParityCases),
          "op_name must be uniform_, bernoulli_.float, bernoulli_.Tensor, normal_ or exponential_, "
          "but gpurand has no kernel for aten::",
          op_name);
  const at::Tensor t =
      at::empty({AtenCpuNormal<float>::kGroupSize}, at::device(device).dtype(dtype));
  return get_parity_status({t, entry->distribution});
}

}  // namespace gpurand::ops
