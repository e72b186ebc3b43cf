// The CPU entry points of the ops that process whole rows: categorical, multinomial, the
// normalization of Dirichlet samples, and randperm.
#pragma once

#include "common/sampling/categorical.h"
#include "common/sampling/multinomial.h"
#include "common/sampling/normalize_rows.h"
#include "common/sampling/randperm.h"
#include "cpu/backend.h"
#include "gpurand/distributions/permutation.h"

namespace gpurand::cpu {

void sample_categorical(const CategoricalParams& params, Isa isa);
void run_multinomial_step(const MultinomialStep& step, Isa isa);
void normalize_rows(const NormalizeRowsParams& params, Isa isa);
void fill_randperm(const RandpermParams& params, Isa isa);

}  // namespace gpurand::cpu
