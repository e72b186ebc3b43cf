// Follows ATen's iteration order, launch grid and generator increments, on which its values depend.
#include "extension/aten_compat/compatible_fill.h"

#include <ATen/ExpandUtils.h>
#include <ATen/TensorIterator.h>
#include <ATen/ops/_assert_async.h>
#include <ATen/ops/view_as_real.h>

#include "extension/runtime/fill_params_builder.h"
#include "extension/runtime/generator_access.h"
#include "extension/runtime/key_resolver.h"
#include "extension/tensor/layout_conversion.h"

namespace gpurand::ops {
namespace {

// On a GPU, the strides of `p` affect ATen's iteration order. Returns them as they are after ATen
// converts `p` to float32 or float64 on t's device and broadcasts it.
at::DimVector infer_aten_operand_strides(const at::Tensor& p, const at::Tensor& t) {
  const at::ScalarType compute_type = t.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  const bool is_densified = (p.scalar_type() != compute_type || p.device() != t.device()) &&
                            !p.is_non_overlapping_and_dense();
  const auto strides =
      is_densified ? at::infer_dense_strides(p.sizes(), p.strides()) : p.strides().vec();
  return at::inferExpandGeometry_dimvector(p.sizes(), strides, t.sizes()).strides;
}

// reserve_philox_state(increment) returns the key for each of ATen's kernel launches.
void fill_aten_grid(const FillRequest& request, const Backend& backend, GpuConfig gpu,
                    c10::function_ref<KeySource(uint64_t)> reserve_philox_state) {
  const at::Tensor& t = request.t;
  const Dtype dtype = get_dtype(t);
  const auto make_grid = [&](const TensorLayout& layout) {
    return AtenLaunchGrid(layout.numel(), gpu, dtype.is_float() && dtype.bytes == 8 ? 2 : 4);
  };
  DistributionSpec distribution = request.distribution;
  if (auto* exponential = std::get_if<ExponentialSpec>(&distribution);
      exponential && kTorchRelease >= 216)
    exponential->aten_formula = AtenExponentialFormula::kLogOfComplement;
  const auto launch = [&](void* data, const TensorLayout& layout) {
    const AtenLaunchGrid grid = make_grid(layout);
    backend.fill_aten_grid({distribution, dtype, data, layout}, grid,
                           reserve_philox_state(grid.get_offset_increment()));
  };

  const TensorLayout full_layout = make_memory_layout(t);
  if (full_layout.get_max_offset() * dtype.bytes < INT32_MAX)
    return launch(t.mutable_data_ptr(), full_layout);

  // ATen reserves counters for the entire tensor, does not use them, and then fills each chunk that
  // 32-bit offsets can index.
  reserve_philox_state(make_grid(full_layout).get_offset_increment());
  const at::Tensor real_view = t.is_complex() ? at::view_as_real(t) : t;
  const auto iterator = at::TensorIterator::borrowing_nullary_op(real_view);
  for (const auto& chunk : iterator.with_32bit_indexing()) {
    TensorLayout layout;
    for (int i = 0; i < chunk.ndim(); ++i) {
      layout.push({chunk.shape()[i], {.memory = chunk.strides(0)[i] / dtype.bytes}});
    }
    launch(chunk.data_ptr(0), layout);
  }
}

}  // namespace

void fill_with_emulated_gpu(const FillRequest& request, GpuConfig gpu) {
  const Backend backend(request.t.device());
  const KeyResolver keys(request.key, {}, request.t, backend);
  KeySource next_state = keys.get_source();
  constexpr const char* kOffsetMessage =
      "the key's offset must be a multiple of 4, as in torch's generators";
  if (next_state.seeds == nullptr) {
    require(next_state.key.offset % 4 == 0, kOffsetMessage, ", but is ", next_state.key.offset);
  } else {
    at::_assert_async(keys.get_tensor().view(at::kLong)[1].bitwise_and(3).eq(0), kOffsetMessage);
  }
  if (request.t.numel() == 0) return;
  fill_aten_grid(request, backend, gpu, [&](uint64_t increment) {
    const KeySource reserved = next_state;
    next_state.key.offset += increment;
    return reserved;
  });
}

void fill_aten_compatible(const FillRequest& request) {
  const at::Tensor& t = request.t;
  const at::Generator generator = get_generator_or_default(request.generator, t.device());
  const Backend backend(t.device());
  const FillParamsBuilder builder(request, backend);
  const bool has_tensor_p = !request.inputs.empty();
  if (t.numel() == 0) return;
  if (t.is_cpu()) {
    const TensorLayout layout =
        has_tensor_p ? builder.make_aten_layout(t.strides()) : make_memory_layout(t);
    const auto fill_chunk = [&](const TensorLayout& chunk) {
      if (chunk.origin != layout.origin) poll_interrupt();  // while the generator is not locked
      visit_mt19937_state(generator, [&](Mt19937& engine) {
        cpu::fill_aten_mt19937(builder.build_params(chunk), engine, get_cpu_isa());
      });
    };
    layout.for_each_32bit_chunk(fill_chunk, 8 * kValuesPerPoll);
  } else if (has_tensor_p) {
    const TensorLayout layout =
        builder.make_aten_layout(infer_aten_operand_strides(request.inputs[0].tensor, t));
    backend.run_aten_elementwise(builder.build_params(layout),
                                 reserve_philox_state(generator, /*increment=*/12));
  } else {
    fill_aten_grid(request, backend, backend.get_gpu_config(),
                   [&](uint64_t increment) { return reserve_philox_state(generator, increment); });
  }
}

}  // namespace gpurand::ops
