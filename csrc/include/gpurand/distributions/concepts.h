// The interfaces of samplers and sampler factories.
//
// A sampler converts raw bits, a fixed-width slice of an engine's output, to a value. It provides:
//
//   RawBits, Value
//       The input and output types.
//   Value operator()(RawBits)
//       The fast path. It has no branches, so that it vectorizes.
//
// and optionally:
//
//   bool needs_slow_path(RawBits)
//       Whether these are among the rare raw bits for which operator() is insufficient.
//   Value sample_slow_path(next_raw_bits)
//       Required with needs_slow_path(). The first call of next_raw_bits() returns the element's
//       initial raw bits, and each later call returns those of the next retry.
//   bool sample_packed(raw_bits, words)
//       A faster GPU implementation of sample_fast_path(), for small value types.
//   get_table(), kTableSize, get_table_index(RawBits)
//       A table of cubic polynomials. operator() and needs_slow_path() then have overloads that
//       also accept the table entry, for backends that have a faster way to load it.
//
// A bitwise sampler computes entire words, and provides sample_bitwise() instead of operator().
// That function consumes as many retries as it needs.
//
// A sampler factory builds a separate sampler for each element from its inputs. It provides:
//
//   RawBits, Value
//       The types of its samplers.
//   Inputs
//       An Array of float or double.
//   make_sampler(Inputs)
//       Returns the element's sampler.
//
// and optionally:
//
//   FirstInput
//       The storage type of input 0, if it is known at compile time.
//   kConstantInputCount
//       The number of trailing inputs that are usually constant across consecutive elements.
//   bool accepts(Inputs), void assert_accepted(bool)
//       The input validation, and the device-side assertion on its result.
//
// detail/rejection.h describes the interface of rejection samplers.
#pragma once

#include <utility>

#include "gpurand/detail/utility.h"

namespace gpurand {

template <class Sampler>
concept HasSlowPath = requires(const Sampler& sampler) { sampler.needs_slow_path(0); };

template <class Sampler>
concept HasTable = requires { Sampler::get_table(); };

template <class Factory>
concept SamplerFactory = requires { typename Factory::Inputs; };

template <class Sampler>
concept BitwiseSampler = requires(const Sampler& sampler, uint32_t* (*generate_words)(int)) {
  sampler.sample_bitwise(generate_words, nullptr, nullptr, 0);
};

// N values, packed into 32-bit words if they are smaller than a word. A GPU would otherwise use one
// register for each value.
template <class Value, int N>
using PackedValues = std::conditional_t<N == 1 || sizeof(Value) >= 4, Array<Value, N>,
                                        Array<uint32_t, (N * sizeof(Value) + 3) / 4>>;

// Returns the sampler of element `i`. `samplers` is either one sampler for all elements, or a
// function from `i` to a sampler.
template <class Samplers>
GPURAND_FN decltype(auto) get_sampler(const Samplers& samplers, int i) {
  if constexpr (requires { typename Samplers::RawBits; }) {
    return samplers;
  } else {
    return samplers(i);
  }
}

template <class Samplers>
using SamplerType = std::remove_cvref_t<decltype(get_sampler(std::declval<Samplers>(), 0))>;

// Writes the packed fast-path values for `raw_bits` to `words`, and returns whether any of them
// needs the slow path.
template <class Samplers, class RawBits, int N, class Words>
GPURAND_FN bool sample_fast_path(const Samplers& samplers, const Array<RawBits, N>& raw_bits,
                                 Words& words) {
  if constexpr (requires { samplers.sample_packed(raw_bits, words); }) {
    return samplers.sample_packed(raw_bits, words);
  } else {
    Array<typename SamplerType<Samplers>::Value, N> values;
    bool any_needs_slow_path = false;
    GPURAND_UNROLL
    for (int i = 0; i < N; ++i) {
      const auto& sampler = get_sampler(samplers, i);
      values[i] = sampler(raw_bits[i]);
      if constexpr (HasSlowPath<SamplerType<Samplers>>)
        any_needs_slow_path |= sampler.needs_slow_path(raw_bits[i]);
    }
    words = bit_cast<Words>(values);
    return any_needs_slow_path;
  }
}

}  // namespace gpurand
