// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
#pragma once

#include "gpurand/detail/math/bit_operations.h"

namespace gpurand {

inline constexpr int kPhiloxRoundCount = 10;
inline constexpr uint32_t kPhiloxMultiplier0 = 0xD2511F53;
inline constexpr uint32_t kPhiloxMultiplier1 = 0xCD9E8D57;
// The Weyl sequence increments of the key schedule.
inline constexpr uint32_t kPhiloxKeyIncrement0 = 0x9E3779B9;
inline constexpr uint32_t kPhiloxKeyIncrement1 = 0xBB67AE85;

// A Philox counter or its output. Word is uint32_t or a SIMD vector of uint32_t.
template <class Word = uint32_t>
using PhiloxBlock = Array<Word, 4>;

GPURAND_FN WideProduct<uint32_t> multiply_wide(uint32_t word, uint32_t multiplier) {
  return split_words(uint64_t{word} * multiplier);
}

// Whether nvcc may hoist loop-invariant multiplications and keep their results in registers.
// Hoisting speeds up fill kernels, but elementwise kernels need those registers for their inputs.
enum class Hoisting : uint8_t { kAllow, kPrevent };

template <Hoisting kHoisting, class Word>
GPURAND_FN WideProduct<Word> multiply_with_hoisting(const Word& word, uint32_t multiplier) {
#ifdef GPURAND_PTX
  if constexpr (kHoisting == Hoisting::kPrevent) {
    // nvcc does not hoist inline assembly out of a loop.
    WideProduct<uint32_t> product;
    asm("{.reg .u64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p;}"
        : "=r"(product.low), "=r"(product.high)
        : "r"(word), "r"(multiplier));
    return product;
  }
#endif
  return multiply_wide(word, multiplier);
}

// KeyWord is uint32_t, or the same SIMD vector type as Word.
template <Hoisting kHoisting = Hoisting::kAllow, class KeyWord, class Word>
GPURAND_FN PhiloxBlock<Word> apply_philox_rounds(const KeyWord& key0, const KeyWord& key1,
                                                 const Word& word0, const Word& word1,
                                                 const Word& word2, const Word& word3) {
  KeyWord k0 = key0, k1 = key1;
  Word c0 = word0, c1 = word1, c2 = word2, c3 = word3;
  GPURAND_UNROLL
  for (int round = 0; round < kPhiloxRoundCount; ++round) {
    const WideProduct<Word> product0 = multiply_with_hoisting<kHoisting>(c0, kPhiloxMultiplier0);
    const WideProduct<Word> product1 = multiply_with_hoisting<kHoisting>(c2, kPhiloxMultiplier1);
    c0 = product1.high ^ (c1 ^ Word(k0));
    c1 = product1.low;
    c2 = product0.high ^ (c3 ^ Word(k1));
    c3 = product0.low;
    k0 = k0 + KeyWord(kPhiloxKeyIncrement0);
    k1 = k1 + KeyWord(kPhiloxKeyIncrement1);
  }
  return {c0, c1, c2, c3};
}

// Returns the block for the key `seed` and the counter (low word of `offset`, high word of
// `offset`, `word2`, `word3`).
template <Hoisting kHoisting = Hoisting::kAllow, class Word>
GPURAND_FN PhiloxBlock<Word> compute_philox_block(uint64_t seed, uint64_t offset, const Word& word2,
                                                  const Word& word3) {
  return apply_philox_rounds<kHoisting>(
      static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32),
      Word(static_cast<uint32_t>(offset)), Word(static_cast<uint32_t>(offset >> 32)), word2, word3);
}

}  // namespace gpurand
