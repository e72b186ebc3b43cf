// The key that selects a portable stream.
#pragma once

#include <cstdint>

namespace gpurand {

// `seed` is the Philox key, and `offset` is words 0 and 1 of the Philox counter.
struct Key {
  uint64_t seed, offset;
};

}  // namespace gpurand
