// Support for rejection samplers, which reject too often for a kernel to treat rejection as a rare
// slow path. A rejection sampler provides:
//
//   Inputs, accepts(), assert_accepted()
//       As in a sampler factory (distributions/concepts.h).
//   Value
//       float, double or SplitCount. The kernel converts it to the output dtype.
//   Words
//       An Array of the one or two Philox blocks that a proposal consumes.
//   Proposal<Value> generate_proposal(Inputs, Words)
//       Has no loops on the CPU, so that it vectorizes.
//   bool clamp_parameters(Inputs&)
//       For ParameterRange::kAten. Clamps the inputs to the range that generate_proposal()
//       supports, and returns whether ATen accepts them.
#pragma once

#include "gpurand/detail/math/float_conversion.h"
#include "gpurand/stream.h"

namespace gpurand {

// `value` is in the distribution's support even if it is rejected. Do not declare a Proposal const:
// g++ then keeps it in memory and does not vectorize the loop.
template <class Value>
struct Proposal {
  Value value;
  int accepted;  // not bool, because g++ cannot vectorize a select between bools
};

template <class Sampler>
concept RejectionSampler = requires { typename Sampler::Words; };

// The last proposal is used even if it is rejected, which has a probability below 2^-900.
inline constexpr uint32_t kMaxProposalCount = 512;

// The integer base + offset, which a single double may not represent exactly.
struct SplitCount {
  double base, offset;
};

// The difference in counter word 3 between consecutive blocks of one element.
inline constexpr uint32_t kProposalBlockStride = 1 << 17;

// Returns words 2 and 3 of the counter of block `block_index` of element `index`.
GPURAND_FN Array<uint32_t, 2> make_proposal_counter(uint64_t index, uint32_t block_index) {
  return {static_cast<uint32_t>(index), PortableStream::kProposals +
                                            block_index * kProposalBlockStride +
                                            static_cast<uint32_t>(index >> 32)};
}

// Treats `words` as an array of integers as wide as R, and returns element `i`.
template <class R, int N>
GPURAND_FN Bits<R> extract_raw_bits(const Array<PhiloxBlock<>, N>& words, int i) {
  if constexpr (sizeof(R) == 4) return words[i / 4][i % 4];
  return static_cast<Bits<R>>(uint64_t{words[i / 2][i % 2 * 2 + 1]} << 32 |
                              words[i / 2][i % 2 * 2]);
}

// Converts `raw_bits` to a uniform value in (0, 1].
GPURAND_FN float to_open_uniform(uint32_t raw_bits) {
  return static_cast<float>(raw_bits | 1) * 0x1p-32f;
}
GPURAND_FN double to_open_uniform(uint64_t raw_bits) { return to_double(raw_bits | 1) * 0x1p-64; }

// Converts a proposal's `value` to the output type T.
template <class T, class Value>
GPURAND_FN T convert_sample(Value value) {
  if constexpr (!std::is_same_v<Value, SplitCount>) {
    return round_to<T>(static_cast<Real<T>>(value));
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(static_cast<int64_t>(value.base) + static_cast<int64_t>(value.offset));
  } else {
    return convert_sample<T>(value.base + value.offset);
  }
}

}  // namespace gpurand
