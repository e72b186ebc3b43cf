// The CPU loops of the row-wise ops. The algorithms are in common/sampling, shared with the GPU.
#include "cpu/sampling/row_ops.h"

#include <queue>

#include "common/sampling/thread_group.h"
#include "cpu/simd/philox_batch.h"

namespace gpurand::cpu {
namespace {

// The thread group of one CPU thread for one row. It generates raw bits in batches with SIMD.
template <class Simd>
class BatchedThreadGroup : public SingleThreadGroup {
 public:
  // Returns the raw bits of token group `group_index`, which consumes two Philox blocks.
  template <class R>
  GPURAND_FN auto generate_raw_bits(const LogitRow<R>& row, int group_index) {
    using RawBitsArray = typename LogitRow<R>::RawBitsArray;
    if (row.group_count <= 4) return row.generate_raw_bits(group_index);
    if (group_index < first_cached_group_ || group_index >= end_cached_group_) {
      const uint64_t first_block = 2 * (row.first_group + group_index);
      const auto remaining_in_range =
          static_cast<int>(PortableStream::kBlocksPerCounterRange -
                           first_block % PortableStream::kBlocksPerCounterRange);
      const int group_count =
          std::min({kMaxBlockCount / 2, remaining_in_range / 2, row.group_count - group_index});
      generate_stream_blocks<Simd>(row.stream, first_block, 2 * group_count, /*retry_index=*/0,
                                   blocks_);
      first_cached_group_ = group_index;
      end_cached_group_ = group_index + group_count;
    }
    return load_raw_bits<RawBitsArray>(blocks_, group_index - first_cached_group_);
  }

  // Returns the `k`-th largest logit of `row`, using a min-heap of the `k` largest.
  template <class R>
  [[gnu::noinline]] static R find_kth_largest(const LogitRow<R>& row, int64_t k, R /*thread_max*/) {
    std::priority_queue<R, std::vector<R>, std::greater<>> heap(
        {}, std::vector<R>(k, row.get_masked_value()));
    for (int group_index = 0; group_index < row.group_count; ++group_index) {
      const auto values = row.load(group_index);
      if (row.reduce_max(values) <= heap.top()) continue;
      for (const R value : values.elements) {
        if (!(value > heap.top())) continue;
        heap.pop();
        heap.push(value);
      }
    }
    return heap.top();
  }

 private:
  static constexpr int kMaxBlockCount = kBatchSize / 4;

  int first_cached_group_ = 0,
      end_cached_group_ = 0;  // the token groups whose raw bits are in blocks_
  alignas(64) PhiloxBlock<> blocks_[kMaxBlockCount + Simd::kLaneCount];
};

// Calls body(Simd{}, work_item_index) for each work item, on torch's threads.
void for_each_work_item(int64_t work_item_count, int64_t work_item_size, Isa isa,
                        const auto& body) {
  parallel_for(work_item_count, work_item_size, [&](int64_t begin, int64_t end) {
    visit_up_to_avx2(isa, [&]<class Simd>(Simd) {
      Simd::run([&]() GPURAND_INLINE_LAMBDA {
        for (int64_t work_item_index = begin; work_item_index < end; ++work_item_index)
          body(Simd{}, work_item_index);
      });
    });
  });
}

template <class R>
void sample_categorical_rows(const CategoricalParams& params, Isa isa) {
  for_each_work_item(params.rows.count, params.rows.length + 1, isa,
                     [&]<class Simd>(Simd, int64_t work_item_index) {
                       const auto row_index = static_cast<uint32_t>(work_item_index);
                       BatchedThreadGroup<Simd> thread_group;
                       params.store_result(row_index,
                                           params.sample_categorical<R>(row_index, thread_group));
                     });
}

template <int N>
void write_permutations(const RandpermParams& params, Isa isa) {
  for_each_work_item(
      params.rows.count * ceil_div(params.rows.length, N), N, isa,
      [&](auto /*simd*/, int64_t work_item_index) { params.write_elements<N>(work_item_index); });
}

}  // namespace

void sample_categorical(const CategoricalParams& params, Isa isa) {
  params.format == Operand::kDouble ? sample_categorical_rows<double>(params, isa)
                                    : sample_categorical_rows<float>(params, isa);
}

void run_multinomial_step(const MultinomialStep& step, Isa isa) {
  std::visit(
      [&](const auto& step_functor) {
        for_each_work_item(
            step_functor.count_work_items(), step_functor.get_work_item_size(), isa,
            [&](auto /*simd*/, int64_t work_item_index) { step_functor(work_item_index); });
      },
      step);
}

void normalize_rows(const NormalizeRowsParams& params, Isa isa) {
  for_each_work_item(params.count, params.length, isa, [&](auto /*simd*/, int64_t work_item_index) {
    const auto row_index = static_cast<uint32_t>(work_item_index);
    params.out.bytes == 8 ? params.normalize_row<double>(row_index, SingleThreadGroup{})
                          : params.normalize_row<float>(row_index, SingleThreadGroup{});
  });
}

void fill_randperm(const RandpermParams& params, Isa isa) {
  params.rows.length <= 32 ? write_permutations<8>(params, isa)
                           : write_permutations<128>(params, isa);
}

}  // namespace gpurand::cpu
