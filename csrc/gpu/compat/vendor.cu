// Kernels that reproduce the output of other libraries' engines.
#include "gpu/backend.h"
#include "gpu/runtime/launch.cuh"
#include "gpu/tuning.h"

namespace gpurand::gpu {
namespace {

constexpr int kThreadsPerBlock = Tiling::kWorkItemsPerTile;

// A thread that stores 32 contiguous bytes reaches half the bandwidth. If an ordering requires
// that, two adjacent threads run the same work item, and each stores half of every Philox block.
template <class Writer>
struct HalfBlockWriter : Writer {
  bool is_second_half;

  __device__ void store_values(int64_t word_group_index, const Array<uint32_t, 4>& words,
                               bool is_known_vectorizable) const {
    const Array<uint32_t, 2> half{is_second_half ? words[2] : words[0],
                                  is_second_half ? words[3] : words[1]};
    Writer::store_values(word_group_index + 2 * is_second_half, half, is_known_vectorizable);
  }
};

template <class Ordering, class Writer>
constexpr int kThreadsPerWorkItem =
    std::is_base_of_v<BlockOrdering, Ordering> ? kGroupsPerBlock<Writer> / Writer::kWidth : 1;

// Runs one work item of `ordering` per thread, or per pair of threads. Selected for every engine
// except MTGP32, since their work items are independent. The work item count is a multiple of the
// thread block size, so there is no bounds check.
template <class Ordering, class Writer>
__global__ __launch_bounds__(
    kThreadsPerBlock, tuning::vendor::kBlocksPerSm) void vendor_fill_kernel(const Ordering ordering,
                                                                            const Writer writer,
                                                                            int64_t first_block) {
  const int64_t thread_index = (first_block + blockIdx.x) * kThreadsPerBlock + threadIdx.x;
  if constexpr (kThreadsPerWorkItem<Ordering, Writer> == 2) {
    ordering.run_work_item(thread_index / 2, HalfBlockWriter<Writer>{writer, threadIdx.x % 2 == 1});
  } else {
    ordering.run_work_item(thread_index, writer);
  }
}

// Runs one MTGP32 parameter set per thread block, whose threads advance one engine state in shared
// memory together. Selected for MTGP32 only.
template <class Writer>
__global__ __launch_bounds__(MtgpOrdering::kWordsPerRun) void vendor_mtgp32_kernel(
    const MtgpOrdering ordering, const Writer writer) {
  __shared__ Mtgp32 engine;
  const Mtgp32::ParameterSet parameter_set = ordering.get_parameter_set(blockIdx.x);
  if (threadIdx.x == 0) engine.seed(parameter_set, blockIdx.x, ordering.key.seed);
  // Each word is stored one iteration late, which keeps the store off the critical path between two
  // barriers.
  uint32_t word = 0, first_word_of_pair = 0;
  int64_t word_index = -1;
  ordering.for_each_run(blockIdx.x, [&](uint32_t first_step, int64_t index, bool is_in_bounds) {
    __syncthreads();
    const uint32_t next_word = engine.step(parameter_set, first_step + threadIdx.x);
    ordering.store_values(writer, word_index, word, is_in_bounds, first_word_of_pair);
    word = next_word;
    word_index = index + threadIdx.x;
  });
  ordering.store_values(writer, word_index, word, false, first_word_of_pair);
}

}  // namespace

void fill_with_vendor_engine(const WordOrdering& ordering_variant,
                             const VendorConversion& conversion, Stream stream) {
  visit_vendor_kernel(
      ordering_variant, conversion,
      [&]<class Ordering, class Writer>(const Ordering& ordering, const Writer& writer) {
        if constexpr (std::is_same_v<Ordering, MtgpOrdering>) {
          launch_kernel(vendor_mtgp32_kernel<Writer>, ordering.set_count,
                        {MtgpOrdering::kWordsPerRun}, stream, ordering, writer);
        } else {
          const int64_t thread_count =
              ordering.count_work_items(writer) * kThreadsPerWorkItem<Ordering, Writer>;
          for_each_grid(thread_count / kThreadsPerBlock, kThreadsPerBlock,
                        [&](int64_t first_block, unsigned grid_size) {
                          launch_kernel(vendor_fill_kernel<Ordering, Writer>, grid_size,
                                        {kThreadsPerBlock}, stream, ordering, writer, first_block);
                        });
        }
      });
}

}  // namespace gpurand::gpu
