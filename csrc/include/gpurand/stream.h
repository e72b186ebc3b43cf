// The portable stream, which maps a key and a block index to a Philox block. docs/portable.md is
// its specification.
#pragma once

#include "gpurand/engines/philox.h"
#include "gpurand/key.h"

namespace gpurand {

struct PortableStream {
  // The block index has 48 bits, and a block holds two float64 values.
  static constexpr int64_t kMaxElements = int64_t{1} << 49;
  // The blocks of one counter range differ only in counter word 3, so 4 of Philox's 20
  // multiplications have the same result for all of them.
  static constexpr uint32_t kBlocksPerCounterRange = 1 << 16;
  // The high bits of counter word 3, which give each use of a key its own counters.
  enum Domain : uint32_t {
    kFill = 0x80000000,
    kFoldLow = 0x90000000,
    kFoldHigh = 0xA0000000,
    kTausworthe = 0xB0000000,
    kSobol = 0xC0000000,
    kPermutation = 0xD0000000,
    kProposals = 0xE0000000,
    kCallKeys = 0xF0000000,  // the first of 4,096 sub-domains, in the bits of retry_index
    kTieBreak = 0xF0010000,
  };

  Key key;

  // Returns words 2 and 3 of the counter of block `block_index`.
  GPURAND_FN static Array<uint32_t, 2> make_counter_words(uint64_t block_index,
                                                          uint32_t retry_index,
                                                          Domain domain = kFill) {
    const auto index_in_range = static_cast<uint32_t>(block_index % kBlocksPerCounterRange);
    return {static_cast<uint32_t>(block_index / kBlocksPerCounterRange),
            domain | retry_index << 16 | index_in_range};
  }

  // Returns block `first_block + block_offset`, which must be in the same counter range as
  // `first_block`.
  template <class Word = uint32_t, Hoisting kHoisting = Hoisting::kAllow>
  GPURAND_FN PhiloxBlock<Word> generate_block(uint64_t first_block,
                                              const Word& block_offset = Word(0),
                                              uint32_t retry_index = 0,
                                              Domain domain = kFill) const {
    const auto counter_words = make_counter_words(first_block, retry_index, domain);
    return compute_philox_block<kHoisting>(key.seed, key.offset, Word(counter_words[0]),
                                           Word(counter_words[1]) + block_offset);
  }
};

// Derives a key from `key` and `data`. It uses two Philox blocks, because one counter cannot hold
// both the domain and the 64 bits of `data`.
GPURAND_FN Key fold_in(Key key, uint64_t data) {
  using Stream = PortableStream;
  const auto intermediate_key =
      bit_cast<Key>(Stream{key}.generate_block(data & 0xffffffff, 0u, 0, Stream::kFoldLow));
  return bit_cast<Key>(
      Stream{intermediate_key}.generate_block(data >> 32, 0u, 0, Stream::kFoldHigh));
}

// Returns the key of call number `call_index`, counted from 0, after a generator is seeded with
// `seed`.
GPURAND_FN Key derive_call_key(uint64_t seed, uint64_t call_index) {
  return bit_cast<Key>(
      PortableStream{{seed, call_index}}.generate_block(0, 0u, 0, PortableStream::kCallKeys));
}

}  // namespace gpurand
