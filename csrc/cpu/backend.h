// The entry points of the CPU backend for fills. sampling/row_ops.h declares the row-wise ops.
#pragma once

#include "common/compat/aten/launch_grid.h"
#include "common/compat/aten/mt19937.h"
#include "common/compat/vendor/orderings.h"
#include "common/fill_params.h"
#include "common/sampling/sobol.h"
#include "gpurand/key.h"

namespace gpurand::cpu {

// The instruction set to run with. Results depend on it only where those of ATen's kernels do.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

// Fills the output of `params` from the portable stream.
void fill_portable(const FillParams& params, const KeySource& keys, Isa isa);

// The implementation of fill_portable for rejection samplers.
void fill_by_rejection(const FillParams& params, const KeySource& keys, Isa isa);

// Computes the values that ATen's GPU kernel produces when it is launched with `grid`.
void fill_aten_grid(const FillParams& params, const AtenLaunchGrid& grid, Key key, Isa isa);

// Computes the values of ATen's CPU kernel and advances `engine`. Visits up to 2^30 elements in the
// order of the layout in `params`. The normal and exponential distributions require AVX2 and a
// dtype narrower than float64.
void fill_aten_mt19937(const FillParams& params, Mt19937& engine, Isa isa);

// Generates the words of `ordering` and stores their values as `conversion` specifies.
void fill_with_vendor_engine(const WordOrdering& ordering, const VendorConversion& conversion,
                             Isa isa);

// Fills the output of `params` with Sobol points.
void fill_sobol(const SobolParams& params, Isa isa);

}  // namespace gpurand::cpu
