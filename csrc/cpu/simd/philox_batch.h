// The raw bits of the portable stream that a CPU thread generates at once, for one long run of
// elements or for many short runs.
#pragma once

#include "cpu/simd/sample_loop.h"

namespace gpurand::cpu {

// Elements that have one key and consecutive stream indices within one counter range.
struct BatchRun {
  PortableStream stream;
  ElementOffsets first;
  int count;
  int batch_index;  // index of the first element in the batch's raw bits and values
};

// Stores `count` blocks of `stream`, from `first_block` on, in `out`. The blocks must be in one
// counter range, and `out` must have capacity for `count` rounded up to Simd::kLaneCount.
//
// This function and generate_scattered_blocks are not inlined, so that all samplers share one
// instantiation of Philox per instruction set.
template <class Simd>
[[gnu::noinline]] void generate_stream_blocks(PortableStream stream, uint64_t first_block,
                                              int count, int retry_index, PhiloxBlock<>* out) {
  const auto generate_block = [=](const auto& block_offset) GPURAND_INLINE_LAMBDA {
    return stream.generate_block(first_block, block_offset, retry_index);
  };
  generate_philox_blocks<Simd>(generate_block, count, out);
}

// The six input words of one Philox block.
struct PhiloxInput {
  Key key;
  Array<uint32_t, 2> counter_words;  // words 2 and 3 of the counter
};

// Stores the Philox block of each of `count` inputs in `out`, with a separate key per lane.
// Accesses both arrays up to `count` rounded up to Simd::kLaneCount.
template <class Simd>
[[gnu::noinline]] void generate_scattered_blocks(const PhiloxInput* inputs, int count,
                                                 PhiloxBlock<>* out) {
  Simd::run([=]() GPURAND_INLINE_LAMBDA {
    for (int first = 0; first < count; first += Simd::kLaneCount) {
      const auto load_word = [&](int i) GPURAND_INLINE_LAMBDA {
        return Simd::make_lanes([&](int lane) GPURAND_INLINE_LAMBDA {
          return load_raw_bits<uint32_t>(inputs + first + lane, i);
        });
      };
      Simd::store_blocks(apply_philox_rounds(load_word(0), load_word(1), load_word(2), load_word(3),
                                             load_word(4), load_word(5)),
                         out + first);
    }
  });
}

// Collects runs, and generates their raw bits in one buffer. Each run starts in a new Philox block,
// so there may be unused elements between runs.
template <class RawBits>
class PhiloxBatch {
 public:
  explicit PhiloxBatch(Isa isa) : isa_(isa) {}

  Isa get_isa() const { return isa_; }
  std::span<const BatchRun> get_runs() const { return {runs_, static_cast<size_t>(run_count_)}; }
  // Returns the number of elements from the start of the first run to the end of the last.
  int count_elements() const { return get_runs().back().batch_index + get_runs().back().count; }
  // Returns the index of the first run's first element within its Philox block.
  int get_alignment_offset() const { return get_offset_in_block(runs_[0].first); }
  int count_words() const { return 4 * block_count_; }

  bool has_capacity(const ElementOffsets& first, int count) const {
    return block_count_ + count_blocks(first, count) <= kMaxBlockCount;
  }

  void add_run(const PortableStream& stream, const ElementOffsets& first, int count) {
    runs_[run_count_] = {stream, first, count, 0};
    runs_[run_count_++].batch_index =
        block_count_ * kElementsPerBlock + get_offset_in_block(first) - get_alignment_offset();
    block_count_ += count_blocks(first, count);
  }

  void clear() { run_count_ = block_count_ = 0; }

  // Generates the blocks of all runs for retry `retry_index`, and returns the first.
  [[gnu::noinline]] const PhiloxBlock<>* generate_blocks(int retry_index = 0) {
    visit_isa(isa_, [&]<class Simd>(Simd) { generate_blocks_with<Simd>(retry_index); });
    return blocks_;
  }

  // Generates the blocks of all runs, and returns the address of the raw bits at batch index 0.
  const void* generate_raw_bits() {
    return reinterpret_cast<const char*>(generate_blocks()) +
           get_alignment_offset() * sizeof(RawBits);
  }

 private:
  static constexpr int kElementsPerBlock = sizeof(PhiloxBlock<>) / sizeof(RawBits);
  static constexpr int kMaxBlockCount = kBatchSize / kElementsPerBlock;

  template <class Simd>
  void generate_blocks_with(int retry_index) {
    // Generate run by run if the average run fills at least half of the lanes.
    if (run_count_ == 1 || 2 * block_count_ >= run_count_ * Simd::kLaneCount) {
      PhiloxBlock<>* out = blocks_;
      for (const BatchRun& run : get_runs()) {
        const int count = count_blocks(run.first, run.count);
        generate_stream_blocks<Simd>(run.stream, run.first.index / kElementsPerBlock, count,
                                     retry_index, out);
        out += count;
      }
      return;
    }
    PhiloxInput inputs[kMaxBlockCount + Simd::kLaneCount];
    PhiloxInput* next_input = inputs;
    for (const BatchRun& run : get_runs()) {
      const uint64_t first_block = static_cast<uint64_t>(run.first.index) / kElementsPerBlock;
      for (int i = 0; i < count_blocks(run.first, run.count); ++i)
        *next_input++ = {run.stream.key,
                         PortableStream::make_counter_words(first_block + i, retry_index)};
    }
    std::fill_n(next_input, Simd::kLaneCount, PhiloxInput{});
    generate_scattered_blocks<Simd>(inputs, block_count_, blocks_);
  }

  static int get_offset_in_block(const ElementOffsets& first) {
    return static_cast<int>(first.index & (kElementsPerBlock - 1));
  }
  static int count_blocks(const ElementOffsets& first, int count) {
    return (get_offset_in_block(first) + count + kElementsPerBlock - 1) / kElementsPerBlock;
  }

  BatchRun runs_[kMaxBlockCount];
  int run_count_ = 0, block_count_ = 0;
  Isa isa_;
  alignas(64) PhiloxBlock<> blocks_[kMaxBlockCount + kMaxLaneCount];
};

}  // namespace gpurand::cpu
