// A uniform random permutation of any length, whose elements can be computed independently.
//
// A short permutation tracks an index through a Fisher-Yates shuffle. A longer one uses a Feistel
// network on the pair (low, high) = (index mod 2^k, index / 2^k). Its rounds use modular addition
// instead of xor, so that odd permutations also occur. An index that is out of range passes through
// the network again (cycle walking); there are fewer than 2^k such indices.
#pragma once

#include <bit>

#include "gpurand/stream.h"

namespace gpurand {

// Identifies the random words of one row.
struct RowStream {
  uint64_t index;  // in the global tensor, or in one key's slice of it
  PortableStream stream;
};

class Permutation {
 public:
  static constexpr int kMaxShuffleLength = 32;

  // A `round_count` of 0 selects the number of Feistel rounds that docs/portable.md specifies.
  explicit Permutation(int64_t length, int round_count = 0)
      : length_(length),
        low_bit_count_(static_cast<int>(std::bit_width<uint64_t>(length - 1)) / 2),
        high_modulus_(static_cast<uint32_t>(((length - 1) >> low_bit_count_) + 1)),
        round_count_(round_count != 0 ? round_count
                     : length <= 1024 ? 24
                                      : 12) {}

  // Returns elements [first_index, first_index + N) of the permutation of `row`. Results for
  // indices at or beyond the length must be ignored.
  template <int N>
  GPURAND_FN Array<int64_t, N> compute_elements(const RowStream& row, int64_t first_index) const {
    Array<int64_t, N> indices;
    for (int i = 0; i < N; ++i) indices[i] = min(first_index + i, length_ - 1);
    if (length_ <= kMaxShuffleLength) return apply_shuffle(row, indices);
    indices = apply_feistel_network(row, indices);
    int any_out_of_range = 0;
    for (int i = 0; i < N; ++i) any_out_of_range |= indices[i] >= length_ ? 1 : 0;
    if (any_out_of_range == 0) return indices;
    GPURAND_UNROLL_BY(N)
    for (int64_t& index : indices.elements) {
      while (index >= length_) index = apply_feistel_network(row, Array<int64_t, 1>{index})[0];
    }
    return indices;
  }

 private:
  GPURAND_FN static PhiloxBlock<> generate_keys(const RowStream& row, int key_block_index) {
    return row.stream.generate_block(row.index, 0u, key_block_index, PortableStream::kPermutation);
  }

  // Step s swaps index s with a random index in [0, s].
  template <int N>
  GPURAND_FN Array<int64_t, N> apply_shuffle(const RowStream& row,
                                             Array<int64_t, N> indices) const {
    const auto length = static_cast<uint32_t>(length_);
    Array<uint32_t, N> positions;
    for (int i = 0; i < N; ++i) positions[i] = static_cast<uint32_t>(indices[i]);
    GPURAND_NO_UNROLL
    for (uint32_t first_step = 0; first_step < length; first_step += 4) {
      const PhiloxBlock<> keys = generate_keys(row, static_cast<int>(first_step / 4));
      GPURAND_UNROLL
      for (int word_index = 0; word_index < 4; ++word_index) {
        const uint32_t step = first_step + word_index,
                       swap_index =
                           step < length ? multiply_high(keys[word_index], step + 1) : step;
        for (int i = 0; i < N; ++i)
          positions[i] = positions[i] == step         ? swap_index
                         : positions[i] == swap_index ? step
                                                      : positions[i];
      }
    }
    for (int i = 0; i < N; ++i) indices[i] = positions[i];
    return indices;
  }

  // The Feistel round function. The high bits of the result depend on all bits of `x` and `key`.
  GPURAND_FN static uint32_t mix_bits(uint32_t x, uint32_t key) {
    x = (x ^ key) * kPhiloxMultiplier0;
    return (x ^ x >> 16) * kPhiloxMultiplier1;
  }

  template <int N>
  GPURAND_FN Array<int64_t, N> apply_feistel_network(const RowStream& row,
                                                     Array<int64_t, N> indices) const {
    const uint32_t mask = (1u << low_bit_count_) - 1, high_modulus = high_modulus_;
    const int low_bit_count = low_bit_count_;
    Array<uint32_t, N> low, high;
    for (int i = 0; i < N; ++i) {
      low[i] = static_cast<uint32_t>(indices[i]) & mask;
      high[i] = static_cast<uint32_t>(indices[i] >> low_bit_count);
    }
    GPURAND_NO_UNROLL
    for (int round = 0; round < round_count_; round += 4) {
      const PhiloxBlock<> keys = generate_keys(row, round / 4);
      for (int i = 0; i < N; ++i) {
        GPURAND_UNROLL
        for (int pair = 0; pair < 4; pair += 2) {
          low[i] = (low[i] + (mix_bits(high[i], keys[pair]) >> (32 - low_bit_count))) & mask;
          const uint32_t sum =
              high[i] + multiply_high(mix_bits(low[i], keys[pair + 1]), high_modulus);
          high[i] = min(sum, sum - high_modulus);
        }
      }
    }
    for (int i = 0; i < N; ++i) indices[i] = int64_t{high[i]} << low_bit_count | low[i];
    return indices;
  }

  int64_t length_;
  int low_bit_count_;
  uint32_t high_modulus_;
  int round_count_;
};

}  // namespace gpurand
