// The CPU fill loop of the portable stream, for samplers and sampler factories. A thread collects
// segments into a batch that fits the L1 cache, computes the values on the fast path, recomputes
// those that need the slow path, and stores them.
#include "common/layout/segments.h"
#include "cpu/simd/output_writers.h"
#include "cpu/simd/philox_batch.h"

namespace gpurand::cpu {
namespace {

// Reads an array of Philox blocks as one flat array of words.
struct WordView {
  const PhiloxBlock<>* blocks;

  GPURAND_FN uint32_t operator[](int i) const { return load_raw_bits<uint32_t>(blocks, i); }
};

// Overwrites the entries of `values` whose raw bits need the slow path with their final values.
template <class Factory>
void run_slow_path(const Factory& factory, const InputBatch<Factory>& inputs,
                   std::span<const BatchRun> runs, const void* raw_bits,
                   typename Factory::Value* values, Isa isa) {
  visit_up_to_avx2(isa, [&]<class Simd>(Simd) {
    Simd::run([&]() GPURAND_INLINE_LAMBDA {
      for (const BatchRun& run : runs) {
        for (int i = run.batch_index; i < run.batch_index + run.count; ++i) {
          const auto& sampler = inputs.get_element_sampler(factory, i);
          if (sampler.needs_slow_path(load_raw_bits<typename Factory::RawBits>(raw_bits, i)))
            values[i] =
                sample_slow_path(sampler, run.stream, run.first.index + (i - run.batch_index));
        }
      }
    });
  });
}

// Computes the final value of each element of `batch`. The entries of `values` between runs are
// unspecified.
template <class Factory, class RawBits>
void compute_batch_values(const Factory& factory, PhiloxBatch<RawBits>& batch,
                          const Operands& operands, const OperandOffsets& step,
                          typename Factory::Value* values) {
  const int count = batch.count_elements();
  if constexpr (BitwiseSampler<Factory>) {
    alignas(64) uint32_t result_words[kBatchSize * sizeof(RawBits) / 4];
    alignas(64) uint32_t unresolved_mask[kBatchSize * sizeof(RawBits) / 4];
    const auto generate_words = [&](int retry_index) {
      return WordView{batch.generate_blocks(retry_index)};
    };
    visit_isa(batch.get_isa(), [&]<class Simd>(Simd) {
      Simd::run([&]() GPURAND_INLINE_LAMBDA {
        factory.sample_bitwise(generate_words, result_words, unresolved_mask, batch.count_words());
      });
    });
    memcpy(values,
           reinterpret_cast<const char*>(result_words) +
               batch.get_alignment_offset() * sizeof(RawBits),
           count * sizeof(RawBits));
  } else {
    InputBatch<Factory> inputs;
    if (batch.get_runs().size() > 1) inputs.fill_with_ones(count);
    const void* raw_bits = batch.generate_raw_bits();
    bool any_needs_slow_path = false;
    visit_isa(batch.get_isa(), [&]<class Simd>(Simd) {
      for (const BatchRun& run : batch.get_runs())
        inputs.template load<Simd>(operands, run.first.operands, step, run.count, run.batch_index);
      any_needs_slow_path = sample_batch_fast_path<Simd>(factory, inputs, raw_bits, values, count);
    });
    if constexpr (HasSlowPath<FactorySamplerType<Factory>>) {
      if (any_needs_slow_path)
        run_slow_path(factory, inputs, batch.get_runs(), raw_bits, values, batch.get_isa());
    }
  }
}

// A type-erased compute_batch_values. The loops below depend only on the sizes of the raw bits and
// of the values, so samplers share their instantiations.
template <class RawBits>
using BatchSampler =
    c10::function_ref<void(PhiloxBatch<RawBits>& batch, const OperandOffsets& step, void* values)>;

// Fills the segments in [segment_index, end_index) on the calling thread.
template <class Value, class RawBits>
void fill_segments(BatchSampler<RawBits> sample_batch, const KeySource& keys,
                   const Segments& segments, const auto& writer, int64_t segment_index,
                   int64_t end_index, Isa isa) {
  PhiloxBatch<RawBits> batch(isa);
  const auto compute = [&](Value* out) { sample_batch(batch, segments.step().operands, out); };
  const auto write_batch = [&] {
    const auto runs = batch.get_runs();
    if (runs.size() == 1) return writer.write_values(runs[0].first.memory, runs[0].count, compute);
    ValueBuffer<Value> buffer;
    compute(buffer.data());
    for (const BatchRun& run : runs)
      writer.store_values(run.first.memory, run.count, buffer.data() + run.batch_index);
  };

  for (; segment_index < end_index; ++segment_index) {
    const Segment segment = segments[static_cast<uint32_t>(segment_index)];
    const int count = segment.end - segment.begin;
    if (count <= 0) continue;
    const ElementOffsets first = segment.base + segments.step() * segment.begin;
    if (!batch.has_capacity(first, count)) {
      write_batch();
      batch.clear();
    }
    batch.add_run({keys.load(first.key)}, first, count);
  }
  if (!batch.get_runs().empty()) write_batch();
}

// Fills the output of `params`. Value is the unsigned integer type of the element size.
template <class Value, class RawBits>
[[gnu::noinline]] void run_fill_loop(BatchSampler<RawBits> sample_batch, const FillParams& params,
                                     const KeySource& keys, Isa isa) {
  auto* const data = static_cast<Value*>(params.data);
  // Fast path for a single contiguous segment, where building Segments would dominate the run time.
  const ElementOffsets& origin = params.shape.origin;
  if (const Dimension stream_run = get_stream_run(params.shape);
      stream_run.size == params.shape.numel() && stream_run.step.memory == 1 &&
      origin.index % kBatchSize + stream_run.size <= kBatchSize) {
    PhiloxBatch<RawBits> batch(isa);
    batch.add_run({keys.load(origin.key)}, origin, static_cast<int>(stream_run.size));
    return sample_batch(batch, stream_run.step.operands, data + origin.memory);
  }

  const auto fill_chunk = [&](const TensorLayout& layout, const auto& writer) {
    // Segments are aligned in the stream, so that none crosses the boundary of a counter range.
    const Segments segments(layout, kBatchSize, kBatchSize);
    parallel_for(segments.count(), ceil_div(layout.numel(), segments.count()),
                 [&](int64_t begin, int64_t end) {
                   fill_segments<Value>(sample_batch, keys, segments, writer, begin, end, isa);
                 });
  };
  params.shape.for_each_32bit_chunk([&](const TensorLayout& chunk) {
    // The setup of a segment costs as much as dozens of values, so short runs are joined if
    // possible.
    if (has_joinable_runs(chunk, kBatchSize))
      return fill_chunk(chunk.use_linear_offsets(), LayoutWriter<Value>(data, chunk));
    fill_chunk(chunk, StridedWriter<Value>{data, get_stream_run(chunk).step.memory});
  });
}

template <class Factory>
void run_fill_loop(const Factory& factory, const FillParams& params, const KeySource& keys,
                   Isa isa) {
  using RawBits = typename Factory::RawBits;
  using Value = typename Factory::Value;
  const auto sample_batch = [&](PhiloxBatch<RawBits>& batch, const OperandOffsets& step,
                                void* values) {
    compute_batch_values(factory, batch, params.operands, step, static_cast<Value*>(values));
  };
  run_fill_loop<Bits<Value>, RawBits>(sample_batch, params, keys, isa);
}

}  // namespace

void fill_portable(const FillParams& params, const KeySource& keys, Isa isa) {
  visit_portable_sampler(params.distribution, params.dtype,
                         [&]<class Factory>(const Factory& factory) {
                           if constexpr (RejectionSampler<Factory>) {
                             fill_by_rejection(params, keys, isa);
                           } else {
                             run_fill_loop(factory, params, keys, isa);
                           }
                         });
}

}  // namespace gpurand::cpu
