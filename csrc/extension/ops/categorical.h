// The ops that sample a token from each row of logits.
#pragma once

#include "extension/dispatch/arguments.h"

namespace gpurand::ops {

// Returns an int64 token for each row.
c10::IValue run_categorical(const Arguments& arguments);

// For a shard of the vocabulary. Returns the bits of a ScoredIndex for each row, as int64 values
// along a new last dimension, so that the ranks can compare their shards' results.
c10::IValue run_categorical_on_shard(const Arguments& arguments);

}  // namespace gpurand::ops
