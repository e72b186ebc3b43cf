// A combination of three Tausworthe generators (L'Ecuyer, 1996) and a linear congruential
// generator, as in burn and cubek.
#pragma once

#include "gpurand/detail/utility.h"

namespace gpurand {

struct Tausworthe {
  Array<uint32_t, 4> z;

  // The Tausworthe components degenerate to zero if seeded below 2, 8 and 16 respectively, so one
  // bit of each is set.
  GPURAND_FN static Tausworthe from_seed(const Array<uint32_t, 4>& words) {
    return {{words[0] | 2, words[1] | 8, words[2] | 16, words[3]}};
  }

  GPURAND_FN uint32_t next() {
    z[0] = (z[0] & ~1u) << 12 ^ (z[0] << 13 ^ z[0]) >> 19;
    z[1] = (z[1] & ~7u) << 4 ^ (z[1] << 2 ^ z[1]) >> 25;
    z[2] = (z[2] & ~15u) << 17 ^ (z[2] << 3 ^ z[2]) >> 11;
    z[3] = 1664525 * z[3] + 1013904223;
    return z[0] ^ z[1] ^ z[2] ^ z[3];
  }
};

}  // namespace gpurand
