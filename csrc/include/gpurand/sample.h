// Converts a stream's raw bits to final values, including retries, entirely in registers.
#pragma once

#include "gpurand/detail/math/float_conversion.h"
#include "gpurand/distributions/concepts.h"
#include "gpurand/stream.h"

namespace gpurand {

// Treats `stream` as a sequence of groups of type RawBitsArray, each a fraction or a multiple of a
// Philox block, and returns group `first_group + group_offset`. That group must be in the same
// counter range as `first_group`.
template <class RawBitsArray, class Stream>
GPURAND_FN RawBitsArray generate_raw_bits_at(const Stream& stream, uint64_t first_group,
                                             uint32_t group_offset = 0, uint32_t retry_index = 0) {
  if constexpr (sizeof(RawBitsArray) >= sizeof(PhiloxBlock<>)) {
    constexpr int kBlockCount = sizeof(RawBitsArray) / sizeof(PhiloxBlock<>);
    Array<PhiloxBlock<>, kBlockCount> blocks;
    GPURAND_UNROLL
    for (int i = 0; i < kBlockCount; ++i)
      blocks[i] = stream.generate_block(first_group * kBlockCount, group_offset * kBlockCount + i,
                                        retry_index);
    return bit_cast<RawBitsArray>(blocks);
  } else {
    constexpr int kGroupsPerBlock = sizeof(PhiloxBlock<>) / sizeof(RawBitsArray);
    const auto relative_index = static_cast<uint32_t>(first_group % kGroupsPerBlock + group_offset);
    const auto halves = bit_cast<Array<uint64_t, 2>>(stream.generate_block(
        first_group / kGroupsPerBlock, relative_index / kGroupsPerBlock, retry_index));
    const auto bit_offset =
        static_cast<int>(relative_index % kGroupsPerBlock * 8 * sizeof(RawBitsArray));
    return bit_cast<RawBitsArray>(static_cast<Bits<RawBitsArray>>(
        select_element(halves, bit_offset / 64) >> bit_offset % 64));
  }
}

// Splits the `group_count` groups from `first_group` on at counter range boundaries, and calls
// visit(first group of the run, run_length, visited_count) for each run.
template <class RawBitsArray, class Visitor>
GPURAND_FN void for_each_counter_range(uint64_t first_group, int group_count,
                                       const Visitor& visit) {
  constexpr uint32_t kGroupsPerRange =
      PortableStream::kBlocksPerCounterRange * sizeof(PhiloxBlock<>) / sizeof(RawBitsArray);
  GPURAND_NO_UNROLL
  for (int visited_count = 0, run_length; visited_count < group_count;
       visited_count += run_length) {
    run_length =
        min(group_count - visited_count,
            static_cast<int>(kGroupsPerRange - (first_group + visited_count) % kGroupsPerRange));
    visit(first_group + visited_count, run_length, visited_count);
  }
}

// Returns the value of element `index`, whose initial raw bits need the slow path.
template <HasSlowPath Sampler, class Stream>
GPURAND_FN typename Sampler::Value sample_slow_path(const Sampler& sampler, const Stream& stream,
                                                    uint64_t index) {
  uint32_t retry_index = 0;
  return sampler.sample_slow_path([&] {
    return generate_raw_bits_at<typename Sampler::RawBits>(stream, index, 0, retry_index++);
  });
}

// Replaces packed value `i` of `words` with `value`, without indexing `words` at run time.
template <class Word, int N, class Value>
GPURAND_FN void replace_packed_value(Array<Word, N>& words, int i, Value value) {
  constexpr int kValuesPerWord = sizeof(Word) / sizeof(Value);
  GPURAND_UNROLL
  for (int j = 0; j < N; ++j) {
    if constexpr (kValuesPerWord == 1) {
      words[j] = j == i ? value : words[j];
    } else {
      const int shift = i % kValuesPerWord * 8 * sizeof(Value);
      const uint32_t mask = j == i / kValuesPerWord ? ((1u << 8 * sizeof(Value)) - 1) << shift : 0;
      words[j] ^= (words[j] ^ static_cast<uint32_t>(value) << shift) & mask;
    }
  }
}

// Returns the packed values of N elements, using the slow path where the fast path is insufficient.
// raw_bits[i] holds the initial raw bits of the element with index get_stream_index(i).
template <class Samplers, class RawBits, int N, class Stream, class IndexFunction>
GPURAND_FN auto sample_with_fallback(const Samplers& samplers, const Array<RawBits, N>& raw_bits,
                                     const Stream& stream, const IndexFunction& get_stream_index) {
  using Values = PackedValues<typename SamplerType<Samplers>::Value, N>;
  if constexpr (N == 1 && HasSlowPath<SamplerType<Samplers>>) {
    const auto& sampler = get_sampler(samplers, 0);
    return Values{sampler.needs_slow_path(raw_bits[0])
                      ? sample_slow_path(sampler, stream, get_stream_index(0))
                      : sampler(raw_bits[0])};
  }
  Values values;
  [[maybe_unused]] const bool any_needs_slow_path = sample_fast_path(samplers, raw_bits, values);
  if constexpr (N > 1 && HasSlowPath<SamplerType<Samplers>>) {
    if (any_needs_slow_path) [[unlikely]] {
      uint32_t slow_path_mask = 0;
      GPURAND_UNROLL
      for (int i = 0; i < N; ++i)
        slow_path_mask |= uint32_t{get_sampler(samplers, i).needs_slow_path(raw_bits[i])} << i;
      for_each_set_bit(slow_path_mask, [&](int i) {
        replace_packed_value(
            values, i, sample_slow_path(get_sampler(samplers, i), stream, get_stream_index(i)));
      });
    }
  }
  return values;
}

// Returns the packed values of group `first_group + group_offset`, where each group is N
// consecutive elements of `stream`.
template <int N, class Samplers, class Stream>
GPURAND_FN auto sample_values(const Samplers& samplers, const Stream& stream, uint64_t first_group,
                              uint32_t group_offset = 0) {
  using Sampler = SamplerType<Samplers>;
  using RawBitsArray = Array<typename Sampler::RawBits, N>;
  if constexpr (BitwiseSampler<Sampler>) {
    constexpr int kWordCount = (sizeof(RawBitsArray) + 3) / 4;
    Array<uint32_t, kWordCount> result, unresolved_mask;
    const auto generate_words = [&](int retry_index) {
      const auto raw_bits =
          generate_raw_bits_at<RawBitsArray>(stream, first_group, group_offset, retry_index);
      if constexpr (sizeof raw_bits < 4) {
        return Array<uint32_t, 1>{raw_bits[0]};
      } else {
        return bit_cast<Array<uint32_t, kWordCount>>(raw_bits);
      }
    };
    samplers.sample_bitwise(generate_words, result.elements, unresolved_mask.elements, kWordCount);
    if constexpr (sizeof(RawBitsArray) < 4) {
      return RawBitsArray{static_cast<typename Sampler::RawBits>(result[0])};
    } else {
      return bit_cast<PackedValues<typename Sampler::Value, N>>(result);
    }
  } else {
    return sample_with_fallback(
        samplers, generate_raw_bits_at<RawBitsArray>(stream, first_group, group_offset), stream,
        [&](int i) { return (first_group + group_offset) * N + i; });
  }
}

}  // namespace gpurand
