// MT19937 (Matsumoto and Nishimura, 1998), in loops that compilers vectorize.
#pragma once

#include "gpurand/detail/utility.h"

namespace gpurand {

struct Mt19937 {
  static constexpr int kWords = 624;

  uint32_t* state;  // kWords words, owned by the caller
  int position;     // the index of the next output word; kWords if a twist is due

  // Writes the next `count` words to `out`.
  GPURAND_FN void generate(uint32_t* __restrict out, int count) {
    while (count > 0) {
      if (position == kWords) twist();
      const int word_count = min(count, kWords - position);
      const uint32_t* words = state + position;
      for (int i = 0; i < word_count; ++i) out[i] = temper(words[i]);
      position += word_count;
      out += word_count;
      count -= word_count;
    }
  }

 private:
  GPURAND_FN static uint32_t temper(uint32_t y) {
    y ^= y >> 11;
    y ^= y << 7 & 0x9d2c5680;
    y ^= y << 15 & 0xefc60000;
    return y ^ y >> 18;
  }

  GPURAND_FN static uint32_t compute_next_word(uint32_t word, uint32_t next,
                                               uint32_t distant_word) {
    const uint32_t combined = (word & 0x80000000) | (next & 0x7fffffff);
    return distant_word ^ combined >> 1 ^ (-(next & 1) & 0x9908b0df);
  }

  GPURAND_FN void twist() {
    constexpr int kForwardOffset = 397;
    constexpr int kBackwardOffset = kWords - kForwardOffset;
    uint32_t* x = state;
    for (int i = 0; i < kBackwardOffset; ++i)
      x[i] = compute_next_word(x[i], x[i + 1], x[i + kForwardOffset]);
    for (int i = kBackwardOffset; i < kWords - 1; ++i)
      x[i] = compute_next_word(x[i], x[i + 1], x[i - kBackwardOffset]);
    x[kWords - 1] = compute_next_word(x[kWords - 1], x[0], x[kForwardOffset - 1]);
    position = 0;
  }
};

}  // namespace gpurand
