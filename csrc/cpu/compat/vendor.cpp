// The vendor engines on the CPU. An ordering passes long runs of word groups to a type-erased
// conversion function. Both loops vectorize, and neither is instantiated once per type of the
// other.
#include "cpu/simd/output_writers.h"

namespace gpurand::cpu {
namespace {

// The writer that orderings use on the CPU. It clips each run to the tensor and passes it to
// `convert`.
template <class WordGroupType>
struct RunWriter {
  using WordGroup = WordGroupType;
  static constexpr int kWidth = kCpuWriterWidth;

  c10::function_ref<void(int64_t first_group, void* word_groups, int count)> convert;
  int64_t group_count;

  int64_t count_word_groups() const { return group_count; }

  template <int N>
  static bool can_store_vectorized(int64_t /*group_index*/) {
    return false;
  }

  void store_values(int64_t group_index, Array<WordGroup, kWidth> run,
                    bool /*assume_vectorizable*/) const {
    store_values(group_index, run.elements, kWidth);
  }

  // Converts `length` word groups from index `first_group` on, skipping those out of bounds.
  void store_values(int64_t first_group, WordGroup* run, int length) const {
    const int64_t end = min(first_group + length, group_count);
    for (auto group_index = max<int64_t>(first_group, 0); group_index < end; group_index += kWidth)
      convert(group_index, run + (group_index - first_group),
              static_cast<int>(min<int64_t>(end - group_index, kWidth)));
  }
};

// A writer that buffers the consecutive word groups that MtgpOrdering stores one at a time.
template <class WordGroupType>
struct WordGroupCollector {
  using WordGroup = WordGroupType;
  static constexpr int kValuesPerGroup = 1;

  WordGroup* word_groups;
  mutable int64_t end_index = 0;  // one past the index of the last buffered group
  mutable int count = 0;

  GPURAND_FN void store_values(int64_t group_index, Array<WordGroup, 1> group,
                               bool /*assume_vectorizable*/ = false) const {
    end_index = group_index + 1;
    word_groups[count++] = group[0];
  }
};

// Runs all work items of `ordering` on torch's threads.
template <class Simd, class Ordering>
[[gnu::noinline]] void run_ordering(const Ordering& ordering, const auto& writer) {
  const int64_t work_item_count = ordering.count_work_items(writer);
  parallel_for(work_item_count, ceil_div(writer.count_word_groups(), work_item_count),
               [&](int64_t begin, int64_t end) {
                 Simd::run([&]() GPURAND_INLINE_LAMBDA {
                   const Ordering local_ordering = ordering;
                   for (int64_t work_item_index = begin; work_item_index < end; ++work_item_index)
                     local_ordering.run_work_item(work_item_index, writer);
                 });
               });
}

// For MTGP32, the unit of parallelism is a parameter set.
template <class Simd, class WordGroup>
[[gnu::noinline]] void run_ordering(const MtgpOrdering& ordering,
                                    const RunWriter<WordGroup>& writer) {
  const auto generate_set = [ordering, writer](int set_index) {
    const Mtgp32::ParameterSet parameters = ordering.get_parameter_set(set_index);
    Mtgp32 engine;
    engine.seed(parameters, set_index, ordering.key.seed);
    uint32_t previous_words[MtgpOrdering::kWordsPerRun]{};
    ordering.for_each_run(set_index, [&](uint32_t step_index, int64_t word_index,
                                         bool is_in_bounds) {
      WordGroup word_groups[MtgpOrdering::kWordsPerRun];
      const WordGroupCollector<WordGroup> collector{word_groups};
      for (int i = 0; i < MtgpOrdering::kWordsPerRun; ++i)
        ordering.store_values(collector, word_index + i, engine.step(parameters, step_index + i),
                              is_in_bounds, previous_words[i]);
      writer.store_values(collector.end_index - collector.count, word_groups, collector.count);
    });
  };
  const int64_t steps_per_set =
      ceil_div(ordering.key.offset + ordering.word_count, ordering.set_count);
  parallel_for(ordering.set_count, steps_per_set, [&](int64_t begin, int64_t end) {
    for (auto set_index = static_cast<int>(begin); set_index < end; ++set_index)
      Simd::run([&]() GPURAND_INLINE_LAMBDA { generate_set(set_index); });
  });
}

// Each overload returns the RunWriter::convert function that emulates `writer`. It receives `count`
// word groups that are in bounds.
template <class Simd, class Sampler>
auto make_run_converter(const ValueWriter<Sampler>& writer, const VendorConversion& conversion) {
  using Writer = ValueWriter<Sampler>;
  const int values_per_element = conversion.count_values_per_element<typename Writer::Value>();
  TensorLayout layout;
  layout.push({values_per_element, {.memory = 1}});
  for (const Dimension& dimension : conversion.layout.dims())
    layout.push({dimension.size, dimension.step * values_per_element});
  return [&writer, is_strided = !layout.is_contiguous(),
          layout_writer = LayoutWriter<typename Writer::Value>(writer.values, layout)](
             int64_t first, void* run, int count) {
    auto* word_groups = static_cast<typename Writer::WordGroup*>(run);
    if constexpr (requires { writer.sampler.scale_to_32_bits(0); }) {
      for (int i = 0; i < count; ++i)
        word_groups[i] = writer.sampler.scale_to_32_bits(word_groups[i]);
    }
    first *= Writer::kValuesPerGroup;
    count = static_cast<int>(
        min<int64_t>(int64_t{count} * Writer::kValuesPerGroup, writer.value_count - first));
    const auto compute = [&](auto* values) {
      sample_batch_fast_path<Simd>(writer.sampler, {}, word_groups, values, count);
    };
    is_strided ? layout_writer.write_values(first, count, compute) : compute(writer.values + first);
  };
}

template <class Simd, class Sampler>
auto make_run_converter(const MaskWriter<Sampler>& writer, const VendorConversion& /*conversion*/) {
  return [&writer](int64_t first, void* word_groups, int count) {
    uint32_t bits[kCpuWriterWidth];
    sample_batch_fast_path<Simd>(writer.sampler, {}, word_groups, bits, count);
    Simd::run([&]() GPURAND_INLINE_LAMBDA {
      for (int stored_count = 0, run_length; stored_count < count; stored_count += run_length) {
        const auto bit_offset = static_cast<int>((first + stored_count) % 32);
        run_length = min(count - stored_count, 32 - bit_offset);
        uint32_t word = 0;
        for (int i = 0; i < run_length; ++i) word |= bits[stored_count + i] << i;
        atomic_or(writer.mask + (first + stored_count) / 32, word << bit_offset);
      }
    });
  };
}

}  // namespace

void fill_with_vendor_engine(const WordOrdering& any_ordering, const VendorConversion& conversion,
                             Isa isa) {
  visit_isa(isa, [&]<class Simd>(Simd) {
    visit_vendor_kernel(
        any_ordering, conversion, [&]<class Writer>(const auto& ordering, const Writer& writer) {
          run_ordering<Simd>(ordering, RunWriter<typename Writer::WordGroup>{
                                           make_run_converter<Simd>(writer, conversion),
                                           writer.count_word_groups()});
        });
  });
}

}  // namespace gpurand::cpu
