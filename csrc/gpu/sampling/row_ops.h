// GPU ops on whole rows: categorical, multinomial and randperm. Each enqueues work on `stream` and
// returns without waiting.
#pragma once

#include "common/sampling/categorical.h"
#include "common/sampling/multinomial.h"
#include "common/sampling/randperm.h"
#include "gpu/runtime/stream.h"
#include "gpu/tuning.h"
#include "gpurand/distributions/permutation.h"

namespace gpurand::gpu {

// Returns the number of thread blocks per row, chosen so that the grid is a whole number of waves.
inline int count_splits_per_row(const CategoricalParams& params, int sm_count) {
  using namespace tuning::categorical;
  if (params.has_filters) return 1;
  const int64_t blocks_per_wave = kSplitBlocksPerSm * sm_count;
  const int64_t iterations_per_row =
      ceil_div(params.rows.length, LogitRow<float>::kGroupSize * kSplitThreadsPerBlock);
  const auto wave_count = std::clamp<int64_t>(
      iterations_per_row * params.rows.count / (kMinIterationsPerSplit * blocks_per_wave), 1,
      kMaxWaveCount);
  return static_cast<int>(
      max<int64_t>(min(wave_count * blocks_per_wave / params.rows.count, iterations_per_row), 1));
}

// If `split_count` exceeds 1, `split_results` is device memory for that many entries per row.
void sample_categorical(const CategoricalParams& params, int split_count,
                        ScoredIndex* split_results, Stream stream);
void run_multinomial_step(const MultinomialStep& step, Stream stream);
void fill_randperm(const RandpermParams& params, Stream stream);

}  // namespace gpurand::gpu
