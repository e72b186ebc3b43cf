// The CPU fill loop for rejection samplers. A thread keeps a pool of pending elements. It generates
// one proposal for all of them in a vectorized loop, removes the accepted elements, and refills the
// pool.
#include "common/layout/offset_calculator.h"
#include "common/output_tensor.h"
#include "cpu/simd/sample_loop.h"

namespace gpurand::cpu {
namespace {

constexpr int kPoolCapacity = 256;

// N fields for each element of the pool, in structure-of-arrays layout so that the loops vectorize.
template <class T, int N>
struct alignas(64) PoolFields {
  T values[N][kPoolCapacity];

  void move_element(int source_index, int destination_index) {
    for (auto& field : values) field[destination_index] = field[source_index];
  }
};

// The Philox key (fields 0 and 1) and counter (fields 2 to 5) of each element's next proposal.
using PhiloxInputs = PoolFields<uint32_t, 6>;

// Generates block `block_index` of the next proposal for `count` elements. out[word][i] receives
// the words of element i.
template <class Simd>
[[gnu::noinline]] void generate_proposal_blocks(const PhiloxInputs& philox_inputs,
                                                uint32_t block_index, int count,
                                                uint32_t (*out)[kPoolCapacity]) {
  Simd::run([&]() GPURAND_INLINE_LAMBDA {
    const auto [local_inputs, counter_offset, local_count, local_out] =
        std::tuple(philox_inputs.values, kProposalBlockStride * block_index, count, out);
#pragma GCC ivdep
    for (int i = 0; i < local_count; ++i) {
      const PhiloxBlock<> words = apply_philox_rounds(
          local_inputs[0][i], local_inputs[1][i], local_inputs[2][i], local_inputs[3][i],
          local_inputs[4][i], local_inputs[5][i] + counter_offset);
      GPURAND_UNROLL
      for (int word = 0; word < 4; ++word) local_out[word][i] = words[word];
    }
  });
}

template <class Simd, class Factory>
class ElementPool {
 public:
  ElementPool(const Factory& factory, const FillParams& params)
      : factory_(factory), params_(params) {}

  // Adds the elements with linear indices in [element_index, end_index) until the pool is full.
  // Returns the index of the first element that was not added.
  [[gnu::noinline]] int64_t refill(const TensorLayout& layout,
                                   const OffsetCalculator<ElementOffsets>& offset_calculator,
                                   const KeySource& keys, int64_t element_index,
                                   int64_t end_index) {
    const Dimension inner_dimension = layout.dims().empty() ? Dimension{1, {}} : layout.dims()[0];
    const int first_added = count_;
    PoolFields<int64_t, kInputCount> operand_offsets;
    Simd::run([&]() GPURAND_INLINE_LAMBDA {
      for (int64_t column = element_index % inner_dimension.size;
           count_ < kPoolCapacity && element_index < end_index; column = 0) {
        const auto run_length =
            static_cast<int>(std::min({inner_dimension.size - column, end_index - element_index,
                                       int64_t{kPoolCapacity} - count_}));
        add_run(layout.origin + offset_calculator.compute_offsets(element_index),
                inner_dimension.step, run_length, keys, operand_offsets);
        element_index += run_length;
      }
      for (int k = 0; k < kInputCount; ++k) {
        params_.operands[k].template visit_reader<Real>(
            [&, pool_size = count_](const auto& read) GPURAND_INLINE_LAMBDA {
              for (int i = first_added; i < pool_size; ++i)
                inputs_.values[k][i] = read(operand_offsets.values[k][i]);
            });
      }
      if (params_.parameter_range == ParameterRange::kAten) clamp_parameters(first_added);
    });
    return element_index;
  }

  // Generates and stores one proposal per element, and removes the accepted elements. Returns
  // whether any element remains.
  bool run_proposal_round() {
    PoolFields<uint32_t, 4 * kBlocksPerProposal> words;
    for (int block_index = 0; block_index < kBlocksPerProposal; ++block_index)
      generate_proposal_blocks<Simd>(philox_inputs_, block_index, count_,
                                     words.values + 4 * block_index);
    PoolFields<Real, kComponentCount> values;
    alignas(64) uint32_t accepted[kPoolCapacity];
    Simd::run([&]() GPURAND_INLINE_LAMBDA {
      const auto [factory, local_count] = std::pair(factory_, count_);
#pragma GCC ivdep
      for (int i = 0; i < local_count; ++i) {
        typename Factory::Inputs inputs;
        typename Factory::Words element_words;
        GPURAND_UNROLL
        for (int k = 0; k < kInputCount; ++k) inputs[k] = inputs_.values[k][i];
        GPURAND_UNROLL
        for (int word = 0; word < 4 * kBlocksPerProposal; ++word)
          element_words[word / 4][word % 4] = words.values[word][i];
        Proposal<Value> proposal = factory.generate_proposal(inputs, element_words);
        if constexpr (kComponentCount == 1) {
          values.values[0][i] = proposal.value;
        } else {
          values.values[0][i] = proposal.value.base;
          values.values[1][i] = proposal.value.offset;
        }
        accepted[i] = proposal.accepted;
      }
    });
    store_proposals(values);
    keep_rejected(accepted);
    return count_ > 0;
  }

 private:
  using Real = typename InputTraits<Factory>::Real;
  using Value = typename Factory::Value;
  static constexpr int kInputCount = InputTraits<Factory>::kCount,
                       kComponentCount = sizeof(Value) / sizeof(Real);
  static constexpr int kBlocksPerProposal = sizeof(typename Factory::Words) / sizeof(PhiloxBlock<>);

  // Appends `run_length` elements at offsets first + step * i, and records their operand offsets in
  // `operand_offsets`.
  GPURAND_FN void add_run(const ElementOffsets first, const ElementOffsets step, int run_length,
                          const KeySource& keys,
                          PoolFields<int64_t, kInputCount>& operand_offsets) {
    const int first_index = std::exchange(count_, count_ + run_length);
    for (int i = 0; i < run_length; ++i) {
      const ElementOffsets element_offsets = first + step * i;
      const auto counter = make_proposal_counter(element_offsets.index, 0);
      philox_inputs_.values[4][first_index + i] = counter[0];
      philox_inputs_.values[5][first_index + i] = counter[1];
      output_offsets_.values[0][first_index + i] = element_offsets.memory;
      for (int k = 0; k < kInputCount; ++k)
        operand_offsets.values[k][first_index + i] = element_offsets.operands.values[k];
    }
    const int elements_per_key = step.key == 0 ? run_length : 1;
    for (int i = 0; i < run_length; i += elements_per_key) {
      const auto key = bit_cast<PhiloxBlock<>>(keys.load(first.key + step.key * i));
      for (int word = 0; word < 4; ++word)
        std::fill_n(&philox_inputs_.values[word][first_index + i], elements_per_key, key[word]);
    }
  }

  // Clamps the parameters that `factory_` does not accept, for the pool's elements from index
  // `first` on.
  GPURAND_FN void clamp_parameters(int first) {
    const auto [factory, end] = std::pair(factory_, count_);
    for (int i = first; i < end; ++i) {
      typename Factory::Inputs inputs;
      for (int k = 0; k < kInputCount; ++k) inputs[k] = inputs_.values[k][i];
      if (factory.accepts(inputs)) [[likely]]
        continue;
      factory.clamp_parameters(inputs);
      for (int k = 0; k < kInputCount; ++k) inputs_.values[k][i] = inputs[k];
    }
  }

  // Stores every proposal in the output. A later proposal overwrites a rejected one.
  void store_proposals(const PoolFields<Real, kComponentCount>& values) const {
    OutputTensor{params_.data, params_.dtype.kind, params_.dtype.bytes}.visit<Value>(
        [&, local_count = count_]<class T>(T* data) {
          for (int i = 0; i < local_count; ++i) {
            if constexpr (kComponentCount == 1) {
              data[output_offsets_.values[0][i]] = convert_sample<T>(values.values[0][i]);
            } else {
              data[output_offsets_.values[0][i]] =
                  convert_sample<T>(SplitCount{values.values[0][i], values.values[1][i]});
            }
          }
        });
  }

  // Compacts the pool to the rejected elements and advances their counters. An element that reaches
  // kMaxProposalCount is removed, and keeps its last proposal.
  void keep_rejected(const uint32_t* accepted) {
    int rejected[kPoolCapacity], rejected_count = 0;
    for (int i = 0; i < count_; ++i) {
      rejected[rejected_count] = i;
      rejected_count += accepted[i] ^ 1;
    }
    count_ = 0;
    for (const int i : std::span(rejected, rejected_count)) {
      uint32_t& counter = philox_inputs_.values[5][i];
      counter += kBlocksPerProposal * kProposalBlockStride;
      if ((counter - PortableStream::kProposals) / (kBlocksPerProposal * kProposalBlockStride) ==
          kMaxProposalCount)
        continue;
      philox_inputs_.move_element(i, count_);
      inputs_.move_element(i, count_);
      output_offsets_.move_element(i, count_++);
    }
  }

  PhiloxInputs philox_inputs_;
  PoolFields<Real, kInputCount> inputs_;
  PoolFields<int64_t, 1> output_offsets_;
  const Factory& factory_;
  const FillParams& params_;
  int count_ = 0;
};

template <class Factory>
void run_rejection_loop(const Factory& factory, const FillParams& params,
                        const TensorLayout& layout, const KeySource& keys, Isa isa) {
  const OffsetCalculator<ElementOffsets> offset_calculator = make_offset_calculator(layout);
  parallel_for(layout.numel(), /*work_item_size=*/4, [&](int64_t element_index, int64_t end_index) {
    visit_isa(isa, [&]<class Simd>(Simd) {
      ElementPool<Simd, Factory> pool(factory, params);
      do {
        element_index = pool.refill(layout, offset_calculator, keys, element_index, end_index);
      } while (pool.run_proposal_round() || element_index < end_index);
    });
  });
}

}  // namespace

void fill_by_rejection(const FillParams& params, const KeySource& keys, Isa isa) {
  visit_portable_sampler(
      params.distribution, params.dtype, [&]<class Factory>(const Factory& factory) {
        if constexpr (RejectionSampler<Factory>)
          params.shape.for_each_32bit_chunk([&](const TensorLayout& chunk) {
            run_rejection_loop(factory, params, chunk.sort_by_memory_stride(), keys, isa);
          });
      });
}

}  // namespace gpurand::cpu
