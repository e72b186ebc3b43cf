// Selects gpurand's or ATen's kernel for an accelerated fill.
#include "extension/overrides/accelerate.h"

#include "extension/aten_compat/aten_fallback.h"
#include "extension/aten_compat/compatible_fill.h"
#include "extension/aten_compat/parity_check.h"
#include "extension/runtime/validation.h"

namespace gpurand::ops {
namespace {

// Returns false if `action` rejects its arguments.
bool try_run(const auto& action) {
  try {
    action();
    return true;
  } catch (const std::invalid_argument&) {
    return false;
  }
}

}  // namespace

void run_accelerated_fill(const FillRequest& request, c10::function_ref<void()> call_aten_kernel) {
  // ATen has no random kernels for the wider unsigned types, and must raise its error for them.
  const bool is_supported = !at::isBarebonesUnsignedType(request.t.scalar_type()) &&
                            request.t.numel() > 0 && try_run([&] { check_request(request); });
  if (is_supported && has_verified_parity(request) &&
      try_run([&] { fill_aten_compatible(request); }))
    return;
  call_aten_kernel();
  if (is_supported) clamp_to_support(request);
}

}  // namespace gpurand::ops
