// The GPU backend. Each function enqueues work on `stream`, on the current device, and returns
// without waiting.
#pragma once

#include "common/compat/aten/launch_grid.h"
#include "common/compat/vendor/orderings.h"
#include "common/fill_params.h"
#include "common/layout/foreach_tensor.h"
#include "common/sampling/normalize_rows.h"
#include "common/sampling/sobol.h"
#include "gpu/runtime/device.h"
#include "gpu/runtime/keys.h"
#include "gpu/runtime/stream.h"

namespace gpurand::gpu {

// Fills a tensor from the portable stream, with any distribution.
void fill_portable(const FillParams& params, const KeySource& keys, Stream stream);

// The case of fill_portable in which a factory builds each element's sampler from its inputs.
void run_elementwise(const FillParams& params, const KeySource& keys, Stream stream);

// The case of fill_portable for rejection samplers.
void fill_by_rejection(const FillParams& params, const KeySource& keys, Stream stream);

// As run_elementwise, for a list of at least one tensor.
void run_foreach(const ForeachParams& params, const ForeachKeys& keys, Stream stream);

// Fills a tensor with the values that ATen's kernel produces when launched with `grid`.
void fill_aten_grid(const FillParams& params, const AtenLaunchGrid& grid, const KeySource& key,
                    Stream stream);

// Produces the values of ATen's Bernoulli kernel for a tensor of probabilities. The stream indices
// of the layout in `params` are the order in which ATen visits the elements.
void run_aten_elementwise(const FillParams& params, const KeySource& key, Stream stream);

// Produces the values of another library's engine.
void fill_with_vendor_engine(const WordOrdering& ordering, const VendorConversion& conversion,
                             Stream stream);

// Divides each row of gamma variates by its sum, for the Dirichlet distribution.
void normalize_rows(const NormalizeRowsParams& params, Stream stream);

void fill_sobol(const SobolParams& params, Stream stream);

}  // namespace gpurand::gpu
