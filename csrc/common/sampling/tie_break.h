// A random permutation of a row's tokens, which orders equal scores in multinomial.
#pragma once

#include "common/layout/row_layout.h"
#include "gpurand/engines/philox.h"

namespace gpurand {

// A keyed bijection between tokens and ranks, both of `bit_count` bits. The last multiplication
// follows an exclusive or with a uniform key, so either of two tokens is first with probability
// 1/2.
class TieBreak {
 public:
  GPURAND_FN TieBreak(const Row& row, int bit_count)
      : keys_(row.stream.generate_block(row.index, 0u, 0, PortableStream::kTieBreak)),
        high_bit_count_(max(bit_count - 32, 0)),
        shift_((min(bit_count, 32) + 1) / 2),
        mask_(~0u >> max(32 - bit_count, 0)) {}

  // A token's bits above the lowest 32 are not mixed, and become the rank's lowest.
  GPURAND_FN int64_t compute_rank(int64_t token) const {
    const uint32_t product = (static_cast<uint32_t>(token) ^ keys_[0]) * kFirstFactor & mask_;
    const uint32_t mixed = (xorshift(product) ^ keys_[1]) * kSecondFactor & mask_;
    return int64_t{mixed} << high_bit_count_ | token >> 32;
  }

  // The inverse of compute_rank. Bits of `rank` from `bit_count` on are ignored.
  GPURAND_FN int64_t compute_token(uint64_t rank) const {
    const auto mixed = static_cast<uint32_t>(rank >> high_bit_count_);
    const uint32_t product = xorshift((mixed * kSecondInverse ^ keys_[1]) & mask_);
    const uint64_t high_bits = rank & ((1u << high_bit_count_) - 1);
    return static_cast<int64_t>(high_bits << 32 | ((product * kFirstInverse ^ keys_[0]) & mask_));
  }

 private:
  static constexpr uint32_t kFirstFactor = kPhiloxMultiplier0, kFirstInverse = 0x991A7CDB;
  static constexpr uint32_t kSecondFactor = kPhiloxMultiplier1, kSecondInverse = 0x6D7CAE67;
  static_assert(kFirstFactor * kFirstInverse == 1 && kSecondFactor * kSecondInverse == 1);

  // Its own inverse, since the shift is at least half of the width.
  GPURAND_FN uint32_t xorshift(uint32_t x) const { return x ^ x >> shift_; }

  PhiloxBlock<> keys_;
  int high_bit_count_, shift_;
  uint32_t mask_;
};

}  // namespace gpurand
