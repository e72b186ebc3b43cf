// The kernel for rejection samplers.
#include "common/layout/offset_calculator.h"
#include "gpu/backend.h"
#include "gpu/runtime/launch.cuh"
#include "gpu/tuning.h"

namespace gpurand::gpu {
namespace {

using tuning::rejection::kThreadsPerBlock;

// Replaces OffsetCalculator in the common case: one key, one contiguous stream run, and inputs that
// are scalars or contiguous arrays of InputType.
template <class Factory>
struct ContiguousOffsets {
  using InputType =
      std::conditional_t<std::is_same_v<typename Factory::Value, double>, double, float>;

  static bool supports_layout(const FillParams& params, const TensorLayout& chunk) {
    const auto [size, step] = get_stream_run(chunk);
    bool is_supported = size == chunk.numel() && step.memory == 1;
    for (int k = 0; k < kMaxOperandCount; ++k) {
      const Operand::Format format = params.operands[k].format;
      is_supported &= format == Operand::kScalar ||
                      (format == (sizeof(InputType) == 8 ? Operand::kDouble : Operand::kFloat) &&
                       step.operands.values[k] == 1);
    }
    return is_supported;
  }

  __device__ static ElementOffsets compute_offsets(uint32_t element_index) {
    return {element_index, element_index, 0, {element_index, element_index, element_index}};
  }
};

template <class Factory>
constexpr int kMinBlocksPerSm = get_min_blocks_per_sm(sizeof(typename Factory::Value) == 8
                                                          ? tuning::rejection::kFloat64BlocksPerSm
                                                          : tuning::rejection::kBlocksPerSm);

// Processes one tile per thread block, for any strides. Selected for samplers that reject often. In
// each iteration every thread generates one proposal, and a thread whose proposal is accepted
// claims the tile's next element. A warp thus never idles while one thread retries, at the cost of
// computing Philox blocks and offsets for each proposal. `keys`, `out` and `operands` already
// include the offsets of the layout's origin.
template <class Factory, class Calculator>
__global__
__launch_bounds__(kThreadsPerBlock, kMinBlocksPerSm<Factory>) void rejection_sampling_kernel(
    const Factory factory, const KeySource keys, const OutputTensor out, const Operands operands,
    int64_t first_index, uint32_t element_count, uint32_t tile_size,
    const Calculator offset_calculator, ParameterRange parameter_range) {
  using Real = typename InputTraits<Factory>::Real;
  constexpr int kPhiloxBlocksPerProposal = sizeof(typename Factory::Words) / sizeof(PhiloxBlock<>);
  __shared__ uint32_t next_element_index;
  if (threadIdx.x == 0) next_element_index = blockIdx.x * tile_size + kThreadsPerBlock;
  __syncthreads();

  const uint32_t end = min(element_count, (blockIdx.x + 1) * tile_size);
  Key key = keys.load();
  typename Factory::Inputs inputs;
  GPURAND_UNROLL
  for (int k = 0; k < InputTraits<Factory>::kCount; ++k)
    inputs[k] = static_cast<Real>(operands[k].scalar);
  uint32_t proposal_index = 0;
  uint32_t element_index = blockIdx.x * tile_size + threadIdx.x;
  GPURAND_NO_UNROLL
  while (element_index < end) {
    const ElementOffsets offsets = offset_calculator.compute_offsets(element_index);
    GPURAND_UNROLL
    for (int k = 0; k < InputTraits<Factory>::kCount; ++k) {
      if constexpr (!std::is_same_v<Calculator, ContiguousOffsets<Factory>>) {
        operands[k].template visit_reader<Real>(
            [&](const auto& read) { inputs[k] = read(offsets.operands.values[k]); });
      } else if (operands[k].data != nullptr) {
        inputs[k] =
            static_cast<const typename Calculator::InputType*>(operands[k].data)[element_index];
      }
    }
    if constexpr (!std::is_same_v<Calculator, ContiguousOffsets<Factory>>)
      key = keys.load(offsets.key);
    typename Factory::Words words;
    GPURAND_UNROLL
    for (int i = 0; i < kPhiloxBlocksPerProposal; ++i) {
      const auto counter = make_proposal_counter(first_index + offsets.index,
                                                 proposal_index * kPhiloxBlocksPerProposal + i);
      words[i] =
          compute_philox_block<Hoisting::kPrevent>(key.seed, key.offset, counter[0], counter[1]);
    }
    if (!factory.accepts(inputs)) [[unlikely]] {
      if (parameter_range != ParameterRange::kAten || !factory.clamp_parameters(inputs)) break;
    }
    const auto proposal = factory.generate_proposal(inputs, words);
    proposal_index = proposal.accepted ? 0 : (proposal_index + 1) % kMaxProposalCount;
    if (proposal_index != 0) continue;
    out.visit<typename Factory::Value>(
        [&]<class T>(T* data) { data[offsets.memory] = convert_sample<T>(proposal.value); });
    element_index = atomicAdd(&next_element_index, 1);
  }
  Factory::assert_accepted(element_index >= end);
}

template <class Factory>
void launch_rejection_sampling(const Factory& factory, const FillParams& params,
                               const TensorLayout& chunk, KeySource keys, Stream stream) {
  const ElementOffsets origin = chunk.origin;
  const OutputTensor out{static_cast<char*>(params.data) + origin.memory * params.dtype.bytes,
                         params.dtype.kind, params.dtype.bytes};
  Operands operands = params.operands;
  for (int k = 0; k < kMaxOperandCount; ++k)
    operands[k] = operands[k].advance(origin.operands.values[k]);
  const auto element_count = static_cast<uint32_t>(chunk.numel());
  const uint32_t tile_size =
      kThreadsPerBlock *
      std::clamp<uint32_t>(element_count >> tuning::rejection::kLog2TargetThreadCount, 1,
                           tuning::rejection::kMaxElementsPerThread);
  const auto launch_with_offsets = [&]<class Calculator>(const Calculator& offset_calculator) {
    launch_kernel(rejection_sampling_kernel<Factory, Calculator>,
                  static_cast<unsigned>(ceil_div(element_count, tile_size)), {kThreadsPerBlock},
                  stream, factory, keys.advance(origin.key), out, operands, origin.index,
                  element_count, tile_size, offset_calculator, params.parameter_range);
  };
  ContiguousOffsets<Factory>::supports_layout(params, chunk)
      ? launch_with_offsets(ContiguousOffsets<Factory>{})
      : launch_with_offsets(make_offset_calculator(chunk.sort_by_memory_stride()));
}

}  // namespace

void fill_by_rejection(const FillParams& params, const KeySource& keys, Stream stream) {
  visit_portable_sampler(params.distribution, params.dtype,
                         [&]<class Factory>(const Factory& factory) {
                           if constexpr (RejectionSampler<Factory>)
                             params.shape.for_each_32bit_chunk([&](const TensorLayout& chunk) {
                               launch_rejection_sampling(factory, params, chunk, keys, stream);
                             });
                         });
}

}  // namespace gpurand::gpu
