// The building blocks of every CPU fill, which generates raw bits in batches that fit the L1 cache
// and converts each batch to values. Each step is instantiated once per instruction set.
#pragma once

#include <ATen/Parallel.h>
#include <c10/util/FunctionRef.h>

#include "common/interrupt.h"
#include "common/operand.h"
#include "cpu/simd/isa.h"
#include "gpurand/sample.h"

namespace gpurand::cpu {

inline constexpr int kBatchSize = 512;  // values per batch
inline constexpr int kMinValuesPerThread = 1 << 14;

// Calls body(begin, end) on torch's threads for ranges that cover `work_item_count` work items of
// about `work_item_size` values each. Polls for an interrupt between chunks.
[[gnu::noinline]] inline void parallel_for(int64_t work_item_count, int64_t work_item_size,
                                           c10::function_ref<void(int64_t, int64_t)> body) {
  const int64_t chunk_size = ceil_div(kValuesPerPoll, work_item_size) * at::get_num_threads();
  for (int64_t begin = 0; begin < work_item_count; begin += chunk_size) {
    if (begin > 0) poll_interrupt();
    at::parallel_for(begin, min(begin + chunk_size, work_item_count),
                     ceil_div(kMinValuesPerThread, work_item_size), body);
  }
}

// Stores generate_block(block_offset) in out[block_offset] for each offset below `count` rounded up
// to Simd::kLaneCount. `generate_block` receives one offset per lane.
template <class Simd>
void generate_philox_blocks(const auto& generate_block, int count, PhiloxBlock<>* out) {
  Simd::run([=]() GPURAND_INLINE_LAMBDA {
    const auto local_generate_block = generate_block;
    PhiloxBlock<>* const end = out + count;
    auto block_offset = Simd::make_lanes([](uint32_t lane) { return lane; });
    for (PhiloxBlock<>* destination = out; destination < end; destination += Simd::kLaneCount) {
      Simd::store_blocks(local_generate_block(block_offset), destination);
      block_offset = block_offset + typename Simd::Word(Simd::kLaneCount);
    }
  });
}

// Returns element `i` of `buffer` viewed as an array of RawBits, whatever its declared type.
template <class RawBits>
GPURAND_FN RawBits load_raw_bits(const void* buffer, int i) {
  RawBits raw_bits;
  memcpy(&raw_bits, static_cast<const char*>(buffer) + i * sizeof raw_bits, sizeof raw_bits);
  return raw_bits;
}

// Loads `count` elements of `operand`, `stride` apart from offset `first` on, into `out`. Strides 0
// and 1 are passed as constants, so that their loops vectorize.
template <class Simd, class StaticType, class R>
[[gnu::noinline]] void load_operand(Operand operand, int64_t first, int64_t stride, int count,
                                    R* out) {
  Simd::run([=]() GPURAND_INLINE_LAMBDA {
    const auto is_in_bounds = [](int) { return true; };
    if (stride == 1) return operand.load<StaticType>(first, 1, count, is_in_bounds, out);
    if (stride == 0) return operand.load<StaticType>(first, 0, count, is_in_bounds, out);
    operand.load<StaticType>(first, stride, count, is_in_bounds, out);
  });
}

// The per-element inputs of a sampler factory for one batch, with one array per input. If Factory
// is itself a sampler, there are no inputs.
template <class Factory>
class InputBatch {
 public:
  static constexpr int kInputCount = InputTraits<Factory>::kCount;

  // Loads the inputs of `count` elements, and stores them from `batch_index` on.
  template <class Simd>
  void load(const Operands& operands, const OperandOffsets& first, const OperandOffsets& step,
            int count, int batch_index) {
    for_each_constant<kInputCount>([&]<int K>(IntConstant<K>) {
      load_operand<Simd, typename StaticInputType<Factory, K>::Type>(
          operands[K], first.values[K], step.values[K], count, inputs_[K] + batch_index);
    });
  }

  // Sets the inputs of the first `count` elements to 1, so that elements between runs are
  // initialized.
  void fill_with_ones(int count) {
    for (int k = 0; k < kInputCount; ++k) std::fill_n(inputs_[k], count, 1);
  }

  // Returns the sampler of the element at `batch_index`.
  GPURAND_FN decltype(auto) get_element_sampler(const Factory& factory, int batch_index) const {
    if constexpr (SamplerFactory<Factory>) {
      typename Factory::Inputs inputs;
      GPURAND_UNROLL
      for (int k = 0; k < kInputCount; ++k) inputs[k] = inputs_[k][batch_index];
      return factory.make_sampler(inputs);
    } else {
      return factory;
    }
  }

 private:
  alignas(64) typename InputTraits<Factory>::Real
      inputs_[kInputCount > 0 ? kInputCount : 1][kInputCount > 0 ? kBatchSize : 1];
};

template <class Factory>
using FactorySamplerType = std::remove_cvref_t<decltype(InputBatch<Factory>().get_element_sampler(
    std::declval<Factory>(), 0))>;

// Computes out[i] from element i * kStride of `raw_bits_buffer` on the fast path, for each i below
// `count`. Returns whether any element needs the slow path.
template <class Simd, int kStride = 1, class Factory>
bool sample_batch_fast_path(const Factory& factory, const InputBatch<Factory>& inputs,
                            const void* raw_bits_buffer, typename Factory::Value* out, int count) {
  using RawBits = typename Factory::RawBits;
  using Sampler = FactorySamplerType<Factory>;
  RawBits slow_path_flags = 0;
  Simd::run([&]() GPURAND_INLINE_LAMBDA {
    // Local copies, so that the compiler can prove that the stores do not modify them.
    const auto [local_factory, local_inputs, local_buffer, local_out, local_count] =
        std::tuple(factory, &inputs, raw_bits_buffer, out, count);
    RawBits local_flags = 0;
    alignas(64) float coefficients[4][HasTable<Sampler> ? kBatchSize : 1];
    if constexpr (HasTable<Sampler>) {
      // Load each cubic as one vector and transpose. Compilers would load its four coefficients
      // separately.
      alignas(64) const Cubic* cubics[kBatchSize + 8];
      for (int i = 0; i < local_count; ++i)
        cubics[i] = Sampler::get_table() +
                    local_inputs->get_element_sampler(local_factory, i)
                        .get_table_index(load_raw_bits<RawBits>(local_buffer, i * kStride));
      std::fill_n(cubics + local_count, 8, Sampler::get_table());
      for (int i = 0; i < local_count; i += Simd::kCubicsPerTranspose)
        Simd::transpose_cubics(cubics + i, &coefficients[0][i], kBatchSize);
    }
#pragma GCC ivdep
    for (int i = 0; i < local_count; ++i) {
      const auto raw_bits = load_raw_bits<RawBits>(local_buffer, i * kStride);
      const auto& sampler = local_inputs->get_element_sampler(local_factory, i);
      const auto sample_element = [&](const auto&... cubic) GPURAND_INLINE_LAMBDA {
        local_out[i] = sampler(raw_bits, cubic...);
        if constexpr (HasSlowPath<Sampler>)
          local_flags |= RawBits(sampler.needs_slow_path(raw_bits, cubic...));
      };
      if constexpr (HasTable<Sampler>) {
        sample_element(
            Cubic{coefficients[0][i], coefficients[1][i], coefficients[2][i], coefficients[3][i]});
      } else {
        sample_element();
      }
    }
    slow_path_flags = local_flags;
  });
  return slow_path_flags != 0;
}

}  // namespace gpurand::cpu
