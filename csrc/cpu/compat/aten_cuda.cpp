// Reproduces the values of ATen's GPU kernels on the CPU. A work item emulates one iteration
// (round) of one thread block in ATen's grid-stride loop.
#include "cpu/simd/output_writers.h"

namespace gpurand::cpu {
namespace {

// Stores in `out` the Philox blocks that `count` GPU threads, from `first_thread` on, generate in
// iteration `round`.
template <class Simd>
[[gnu::noinline]] void generate_philox_for_threads(Key key, int round, int first_thread, int count,
                                                   PhiloxBlock<>* out) {
  using Word = typename Simd::Word;
  const auto generate_block = [=](const Word& thread_offset) GPURAND_INLINE_LAMBDA {
    return compute_philox_block(key.seed, AtenLaunchGrid::get_counter(key.offset, round),
                                Word(first_thread) + thread_offset, Word(0));
  };
  generate_philox_blocks<Simd>(generate_block, count, out);
}

// Applies Sampler::transform_block in place, for a sampler whose raw bits are computed from a whole
// block instead of being slices of it.
template <class Simd, class Sampler>
void transform_blocks(PhiloxBlock<>* blocks) {
  Simd::run([=]() GPURAND_INLINE_LAMBDA {
    for (int i = 0; i < AtenLaunchGrid::kBlockThreads; ++i)
      blocks[i] = bit_cast<PhiloxBlock<>>(Sampler::transform_block(blocks[i]));
  });
}

template <class Simd, class Sampler>
void fill_grid(const Sampler& sampler, const FillParams& params, const AtenLaunchGrid& grid,
               Key key) {
  using RawBits = typename Sampler::RawBits;
  constexpr int kUnrollFactor = sizeof(PhiloxBlock<>) / sizeof(RawBits);
  constexpr int kThreadsPerBlock = AtenLaunchGrid::kBlockThreads;
  const LayoutWriter<typename Sampler::Value> writer(params.data, params.shape);
  const int64_t work_items_per_round = grid.threads / kThreadsPerBlock;

  parallel_for(
      grid.rounds * work_items_per_round, kThreadsPerBlock, [&](int64_t begin, int64_t end) {
        alignas(64) PhiloxBlock<> blocks[kThreadsPerBlock];
        for (int64_t work_item_index = begin; work_item_index < end; ++work_item_index) {
          const auto round = static_cast<int>(work_item_index / work_items_per_round);
          const auto first_thread =
              static_cast<int>(work_item_index % work_items_per_round * kThreadsPerBlock);
          generate_philox_for_threads<Simd>(key, round, first_thread, kThreadsPerBlock, blocks);
          if constexpr (requires { &Sampler::transform_block; })
            transform_blocks<Simd, Sampler>(blocks);
          for (int unroll_index = 0; unroll_index < kUnrollFactor; ++unroll_index) {
            const uint32_t first = grid.get_first_element(round, unroll_index) + first_thread;
            if (first >= grid.numel) break;
            const auto count = static_cast<int>(min<int64_t>(grid.numel - first, kThreadsPerBlock));
            writer.write_values(first, count, [&](auto* values) {
              sample_batch_fast_path<Simd, kUnrollFactor>(
                  sampler, {},
                  reinterpret_cast<const char*>(blocks) + unroll_index * sizeof(RawBits), values,
                  count);
            });
          }
        }
      });
}

}  // namespace

void fill_aten_grid(const FillParams& params, const AtenLaunchGrid& grid, Key key, Isa isa) {
  visit_isa(isa, [&]<class Simd>(Simd) {
    const auto fill_with_sampler = [&]<class Sampler>(const Sampler& sampler) {
      if constexpr (!SamplerFactory<Sampler>) fill_grid<Simd>(sampler, params, grid, key);
    };
    visit_emulatable_aten_equivalent(params.distribution, grid.vendor, [&](const auto& spec) {
      spec.visit_aten_gpu_sampler(params.dtype, grid.vendor, fill_with_sampler);
    });
  });
}

}  // namespace gpurand::cpu
