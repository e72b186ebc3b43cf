// Reproduces the values of ATen's CPU kernels. They consume one sequential MT19937 stream, so a
// fill runs on one thread.
#include "common/layout/segments.h"
#include "cpu/simd/output_writers.h"

namespace gpurand::cpu {
namespace {

// Stores the next `count` outputs of `engine` in `words`.
template <class Simd>
[[gnu::noinline]] void generate_words(Mt19937& engine, uint32_t* words, int count) {
  Simd::run([&]() GPURAND_INLINE_LAMBDA {
    Mt19937 local_engine = engine;
    local_engine.generate(words, count);
    engine = local_engine;
  });
}

template <class Simd, class Factory>
void fill_serially(const Factory& factory, const FillParams& params, Mt19937& engine) {
  constexpr int kWordsPerValue = sizeof(typename Factory::RawBits) / sizeof(uint32_t);
  alignas(64) uint32_t words[kBatchSize * kWordsPerValue];
  InputBatch<Factory> inputs;
  const LayoutWriter<typename Factory::Value> writer(params.data, params.shape);
  const auto fill_run = [&](const ElementOffsets& first, const OperandOffsets& step, int count) {
    generate_words<Simd>(engine, words, count * kWordsPerValue);
    inputs.template load<Simd>(params.operands, first.operands, step, count, /*batch_index=*/0);
    writer.write_values(first.memory, count, [&](auto* values) {
      [[maybe_unused]] const bool any_needs_slow_path =
          sample_batch_fast_path<Simd>(factory, inputs, words, values, count);
      if constexpr (HasSlowPath<Factory>) {
        for (int i = 0; any_needs_slow_path && i < count; ++i) {
          const auto raw_bits = load_raw_bits<typename Factory::RawBits>(words, i);
          if (factory.needs_slow_path(raw_bits))
            values[i] = factory.sample_slow_path([=] { return raw_bits; });
        }
      }
    });
  };
  if constexpr (SamplerFactory<Factory>) {
    const Segments segments(params.shape.use_linear_offsets(), kBatchSize, 1);
    for (uint32_t segment_index = 0; segment_index < segments.count(); ++segment_index) {
      const Segment segment = segments[segment_index];
      fill_run(segment.base, segments.step().operands, segment.end);
    }
  } else {
    for (int64_t first = 0, numel = params.shape.numel(); first < numel; first += kBatchSize)
      fill_run({.memory = first}, {}, static_cast<int>(min<int64_t>(numel - first, kBatchSize)));
  }
}

// ATen transforms groups of kGroupSize uniform values, pairing element i of the first half with
// element i of the second. If a partial group remains, it regenerates the last kGroupSize elements.
// In float32, it has already consumed words for the partial group by then.
template <class Simd, class T>
void fill_serially(const AtenCpuNormal<T>& normal, const FillParams& params, Mt19937& engine) {
  constexpr int kGroupSize = AtenCpuNormal<T>::kGroupSize, kHalfSize = kGroupSize / 2;
  alignas(64) uint32_t words[kBatchSize];
  const auto fill_run = [&](T* out, int count) {
    generate_words<Simd>(engine, words, count);
    Simd::run([&]() GPURAND_INLINE_LAMBDA {
      const auto [local_normal, group_count] = std::pair(normal, count / kGroupSize);
      alignas(64) uint32_t raw_bits[2][kBatchSize / 2];
      alignas(64) T values[2][kBatchSize / 2];
      for (int half_index = 0; half_index < 2 * group_count; ++half_index)
        memcpy(&raw_bits[half_index % 2][half_index / 2 * kHalfSize],
               words + half_index * kHalfSize, kHalfSize * sizeof *words);
      for (int i = 0; i < group_count * kHalfSize; ++i) {
        Array<T, 2> pair = local_normal(raw_bits[0][i], raw_bits[1][i]);
        values[0][i] = pair[0];
        values[1][i] = pair[1];
      }
      for (int half_index = 0; half_index < 2 * group_count; ++half_index)
        memcpy(out + half_index * kHalfSize, &values[half_index % 2][half_index / 2 * kHalfSize],
               kHalfSize * sizeof(T));
    });
  };
  T* const data = static_cast<T*>(params.data) + params.shape.origin.memory;
  const int64_t numel = params.shape.numel();
  const int64_t first_pass_count = sizeof(T) == 4 ? numel : numel - numel % kGroupSize;
  for (int64_t first = 0; first < first_pass_count; first += kBatchSize)
    fill_run(data + first, static_cast<int>(min<int64_t>(first_pass_count - first, kBatchSize)));
  if (numel % kGroupSize != 0) fill_run(data + numel - kGroupSize, kGroupSize);
}

}  // namespace

void fill_aten_mt19937(const FillParams& params, Mt19937& engine, Isa isa) {
  visit_isa(isa, [&]<class Simd>(Simd) {
    const auto fill_with_sampler = [&](const auto& sampler) {
      fill_serially<Simd>(sampler, params, engine);
    };
    visit_aten_equivalent(params.distribution, [&](const auto& spec) {
      if constexpr (requires { spec.visit_aten_avx2_sampler(params.dtype, fill_with_sampler); }) {
        if constexpr (Simd::kLaneCount > 1)
          spec.visit_aten_avx2_sampler(params.dtype, fill_with_sampler);
      } else {
        spec.template visit_aten_cpu_sampler<Simd::kHasFma>(params.dtype, fill_with_sampler);
      }
    });
  });
}

}  // namespace gpurand::cpu
