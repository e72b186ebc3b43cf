// Code shared by the vectorized and the strided elementwise kernel. Both load an element's inputs,
// build its sampler with a factory, and store the sampled value.
#pragma once

#include "common/compat/aten/launch_grid.h"
#include "common/fill_params.h"
#include "common/key_source.h"
#include "common/layout/segments.h"
#include "gpu/primitives/shared_table.cuh"
#include "gpu/runtime/launch.cuh"
#include "gpu/tuning.h"
#include "gpurand/detail/vector_access.h"
#include "gpurand/sample.h"

namespace gpurand::gpu {

enum class StreamKind : uint8_t { kPortable, kAten };

// The portable stream, without hoisting Philox's loop-invariant products into registers.
struct LowRegisterStream {
  Key key;

  __device__ PhiloxBlock<> generate_block(uint64_t first, uint32_t step,
                                          uint32_t retry_index) const {
    return PortableStream{key}.generate_block<uint32_t, Hoisting::kPrevent>(first, step,
                                                                            retry_index);
  }
};

// ATen assigns one thread, and thus one Philox subsequence, to every four elements.
struct AtenBernoulliStream {
  Key key;

  __device__ PhiloxBlock<> generate_block(uint64_t first, uint32_t step,
                                          uint32_t /*retry_index*/) const {
    return compute_philox_block<Hoisting::kPrevent>(key.seed,
                                                    AtenLaunchGrid::get_counter(key.offset, 0),
                                                    static_cast<uint32_t>(first) + step, 0u);
  }
};

// Calls visitor(random_stream, factory) with the sampler factory of `params` and a value of the
// stream type that it reads.
void visit_factory(const FillParams& params, StreamKind stream_kind, const auto& visitor) {
  const auto bind_stream = [&](auto stream) {
    return [&, stream]<class Factory>(const Factory& factory) {
      if constexpr (SamplerFactory<Factory> && !RejectionSampler<Factory>) visitor(stream, factory);
    };
  };
  if (stream_kind == StreamKind::kPortable)
    return visit_portable_sampler(params.distribution, params.dtype,
                                  bind_stream(LowRegisterStream{}));
  visit_aten_equivalent(params.distribution, [&](const auto& spec) {
    spec.visit_aten_gpu_sampler(params.dtype, kVendor, bind_stream(AtenBernoulliStream{}));
  });
}

// Launches the vectorized kernel if it supports the layout of `chunk`, and returns whether it did.
bool try_run_vectorized(const FillParams& params, const TensorLayout& chunk, const KeySource& keys,
                        StreamKind stream_kind, Stream stream);

// The inputs of N elements. The call operator returns the sampler of element i.
template <class Factory, int N>
struct ElementBatch {
  using Real = typename InputTraits<Factory>::Real;
  using Sampler = decltype(std::declval<Factory>().make_sampler({}));
  static constexpr int kInputCount = InputTraits<Factory>::kCount;

  const Factory& factory;
  const Cubic* table;
  Array<Array<Real, N>, kInputCount> inputs;

  __device__ __forceinline__ auto operator()(int i) const {
    return bind_shared_table(factory.make_sampler(get_inputs(i)), table);
  }

  // Loads the inputs of each element i for which is_in_bounds(i), from offsets first + i * step.
  template <class Predicate>
  __device__ __forceinline__ void load(const Operands& operands, const OperandOffsets& first,
                                       const OperandOffsets& step, const Predicate& is_in_bounds) {
    for_each_constant<kInputCount>([&](auto k) {
      constexpr int K = decltype(k)::value;
      operands[K].template load<typename StaticInputType<Factory, K>::Type>(
          first.values[K], step.values[K], N, is_in_bounds, inputs[K].elements);
    });
  }

  __device__ __forceinline__ bool has_valid_inputs() const {
    bool is_valid = true;
    if constexpr (requires { factory.accepts({}); }) {
      GPURAND_UNROLL
      for (int i = 0; i < N; ++i) is_valid &= factory.accepts(get_inputs(i));
    }
    return is_valid;
  }

  __device__ __forceinline__ static void assert_valid(bool is_valid) {
    if constexpr (requires { Factory::assert_accepted(true); }) Factory::assert_accepted(is_valid);
  }

 private:
  __device__ __forceinline__ typename Factory::Inputs get_inputs(int i) const {
    typename Factory::Inputs element_inputs;
    GPURAND_UNROLL
    for (int k = 0; k < kInputCount; ++k) element_inputs[k] = select_element(inputs[k], i);
    return element_inputs;
  }
};

}  // namespace gpurand::gpu
