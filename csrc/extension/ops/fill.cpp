// Runs a fill with the engine that its request selects.
#include "extension/ops/fill.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>

#include "common/compat/vendor/seeding.h"
#include "extension/aten_compat/aten_fallback.h"
#include "extension/aten_compat/compatible_fill.h"
#include "extension/aten_compat/parity_check.h"
#include "extension/runtime/fill_params_builder.h"
#include "extension/runtime/key_resolver.h"
#include "extension/runtime/sharding.h"
#include "extension/runtime/validation.h"
#include "extension/tensor/layout_conversion.h"

namespace gpurand::ops {
namespace {

void fill_portable(const FillRequest& request) {
  const Backend backend(request.t.device());
  const FillParamsBuilder builder(request, backend);
  const KeyResolver keys(request.key, request.generator, request.t, backend);
  if (request.t.numel() == 0) return;
  const TensorLayout layout = builder.make_stream_layout(keys.get_tensor());
  backend.fill_portable(builder.build_params(layout), keys.get_source());
}

void fill_with_vendor_engine(const FillRequest& request, const VendorEngine& engine) {
  const at::Tensor& t = request.t;
  const Backend backend(t.device());
  const bool is_bit_mask = VendorConversion::produces_bit_mask(request.distribution);
  const size_t byte_count = t.nbytes();
  const bool is_word_aligned =
      (reinterpret_cast<uintptr_t>(t.const_data_ptr()) | byte_count) % 4 == 0;
  // On a GPU, scattered stores to a strided view are slower than a temporary and a copy.
  const bool writes_directly = t.is_contiguous()
                                   ? is_word_aligned || !is_bit_mask
                                   : t.is_cpu() && !is_bit_mask && byte_count <= INT32_MAX;
  const TensorLayout layout =
      writes_directly ? make_row_major_layout(t) : make_row_major_layout(t).use_linear_offsets();
  VendorConversion conversion{engine, request.distribution, get_dtype(t), nullptr, layout};
  const OutputRequirements requirements = compute_output_requirements(conversion);
  // The 3 extra elements pad a bit mask to a multiple of 32 bits.
  const at::Tensor output = writes_directly ? t : at::empty({t.numel() + 3}, t.options());
  conversion.data = output.mutable_data_ptr();

  const KeyResolver keys(request.key, request.generator, t, backend);
  if (t.numel() == 0) return;
  const bool is_gpu = !t.is_cpu();
  const WordOrdering ordering = make_ordering(engine, keys.get_source(), requirements, is_gpu,
                                              [&](const void* table, size_t table_bytes) {
                                                return backend.get_device_table(table, table_bytes);
                                              });
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  if (is_bit_mask) output.zero_();
  backend.fill_with_vendor_engine(ordering, conversion);
  if (!writes_directly) t.copy_(output.narrow(0, 0, t.numel()).view(t.sizes()));
}

}  // namespace

void run_fill(FillRequest& request) {
  const EngineSpec engine = check_request(request);
  apply_batch_shard(request);
  if (!has_data(request.t)) return;
  switch (engine.kind) {
    case EngineSpec::kPortable:
      return fill_portable(request);
    case EngineSpec::kEmulatedGpu:
      return fill_with_emulated_gpu(request, engine.gpu);
    case EngineSpec::kVendorEngine:
      return fill_with_vendor_engine(request, engine.vendor_engine);
    case EngineSpec::kTorch:
      return needs_aten_fallback(request) ? fill_with_aten(request) : fill_aten_compatible(request);
  }
}

}  // namespace gpurand::ops
