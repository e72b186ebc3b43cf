// Samples Dirichlet rows in two passes, with a bounded float32 temporary for 16-bit outputs.
#include "extension/ops/dirichlet.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include "extension/runtime/fill_params_builder.h"
#include "extension/runtime/key_resolver.h"
#include "extension/runtime/sharding.h"
#include "extension/runtime/validation.h"
#include "extension/tensor/layout_conversion.h"

namespace gpurand::ops {
namespace {

// 16-bit dtypes are too imprecise for the gamma variates, so those are stored in a float32
// temporary with at most this many elements, or one row if that is longer.
constexpr int64_t kMaxGammaTemporarySize = 1 << 22;

void check_dirichlet_rows(const FillRequest& request) {
  const at::Tensor &t = request.t, &key = request.key;
  require(t.dim() > 0, "t must have at least one dimension, but is 0-dim");
  check_row_keys(key, t, "t");
  if (!has_static_sizes(t)) return;
  require(t.size(-1) <= INT32_MAX, "the rows of t must have fewer than 2^31 elements, but have ",
          t.size(-1));
  require(!request.global_shape || request.global_shape->back() == t.size(-1) || t.numel() == 0,
          "t must have complete rows, but the shard's rows have ", t.size(-1), " of ",
          request.global_shape ? request.global_shape->back() : 0, " elements");
}

void normalize_gammas(const at::Tensor& gammas, const at::Tensor& t, const Backend& backend) {
  const auto get_strides = [&](int64_t dim) {
    return ElementOffsets{.memory = t.stride(dim), .operands = {gammas.stride(dim)}};
  };
  TensorLayout row_layout;
  for (int64_t i = t.dim() - 2; i >= 0; --i) row_layout.push({t.size(i), get_strides(i)});
  const Dtype dtype = get_dtype(t);
  // A launch has at most one thread for each element, and must have fewer than 2^32.
  const int64_t max_row_count = ceil_div(int64_t{1} << 30, t.size(-1));
  row_layout.for_each_32bit_chunk(
      [&](const TensorLayout& chunk) {
        backend.normalize({gammas.const_data_ptr(),
                           {t.mutable_data_ptr(), dtype.kind, dtype.bytes},
                           static_cast<uint32_t>(t.size(-1)),
                           get_strides(-1),
                           static_cast<uint32_t>(chunk.numel()),
                           chunk.origin,
                           make_offset_calculator(chunk.sort_by_memory_stride())});
      },
      max_row_count);
}

void fill_dirichlet_rows(const FillRequest& request, const KeyResolver& keys,
                         const Backend& backend);

// Splits request.t in two along its first dimension of size greater than 1, and fills each half.
void fill_dirichlet_halves(const FillRequest& request, const KeyResolver& keys,
                           const Backend& backend) {
  const at::Tensor& t = request.t;
  int64_t dim = 0;
  while (t.size(dim) == 1) ++dim;
  const int64_t size = t.size(dim);
  const bool is_keyed =
      keys.get_tensor().defined() && dim < count_keyed_dimensions(keys.get_tensor(), t);
  for (const auto& [start, length] :
       {std::pair(int64_t{0}, size / 2), {size / 2, size - size / 2}}) {
    const at::Tensor half_view = t.narrow(dim, start, length);
    FillRequest half_request{
        .t = half_view,
        .distribution = request.distribution,
        .global_shape = request.global_shape.value_or(at::DimVector(t.sizes())),
        .global_offset = request.global_offset.value_or(at::DimVector(t.dim())),
        .inputs = request.inputs};
    (*half_request.global_offset)[dim] += start;
    if (at::Tensor& concentration = half_request.inputs[0].tensor; concentration.defined())
      concentration = concentration.expand(t.sizes()).narrow(dim, start, length);
    fill_dirichlet_rows(
        half_request,
        is_keyed ? KeyResolver(keys.get_tensor().narrow(dim, start, length), {}, half_view, backend)
                 : keys,
        backend);
  }
}

void fill_dirichlet_rows(const FillRequest& request, const KeyResolver& keys,
                         const Backend& backend) {
  const at::Tensor& t = request.t;
  const bool is_reduced_precision = t.element_size() == 2;
  if (is_reduced_precision && t.numel() > max(kMaxGammaTemporarySize, t.size(-1)))
    return fill_dirichlet_halves(request, keys, backend);
  const at::Tensor gammas = is_reduced_precision ? t.new_empty(t.sizes(), at::kFloat) : t;
  const FillRequest gamma_request{.t = gammas,
                                  .distribution = request.distribution,
                                  .global_shape = request.global_shape,
                                  .global_offset = request.global_offset,
                                  .inputs = {request.inputs[0], {"rate", {}, 1}}};
  const FillParamsBuilder builder(gamma_request, backend);
  const TensorLayout layout = builder.make_stream_layout(keys.get_tensor());
  backend.fill_portable(builder.build_params(layout), keys.get_source());
  normalize_gammas(gammas, t, backend);
}

}  // namespace

void run_dirichlet(FillRequest& request) {
  check_request(request);
  apply_batch_shard(request, /*non_batch_dim_count=*/1);
  check_dirichlet_rows(request);
  if (!has_data(request.t)) return;
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const Backend backend(request.t.device());
  FillRequest non_overlapping_request = request;
  if (at::Tensor& concentration = non_overlapping_request.inputs[0].tensor; concentration.defined())
    concentration = clone_if_overlapping(request.inputs[0], request.t, backend);
  const KeyResolver keys(request.key, request.generator, request.t, backend);
  if (request.t.numel() > 0) fill_dirichlet_rows(non_overlapping_request, keys, backend);
}

}  // namespace gpurand::ops
