// The keys of a kernel launch, passed by value or in device memory.
#pragma once

#include "gpurand/config.h"
#include "gpurand/key.h"

namespace gpurand {

// One key known on the host, or, if `seeds` is not null, keys in the memory of the output's device.
struct KeySource {
  Key key{};  // if `seeds` is set, only key.offset is used: it is added to each of `offsets`
  const uint64_t* seeds = nullptr;
  const uint64_t* offsets = nullptr;

  GPURAND_FN Key load(int64_t key_index = 0) const {
    return seeds ? Key{seeds[key_index], offsets[key_index] + key.offset} : key;
  }

  // Returns a source whose key 0 is key `first_key_index` of this one.
  KeySource advance(int64_t first_key_index) const {
    return seeds ? KeySource{key, seeds + first_key_index, offsets + first_key_index} : *this;
  }
};

}  // namespace gpurand
