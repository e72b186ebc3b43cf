// Kernels that reproduce the values of ATen's GPU kernels. In each round of ATen's grid-stride
// loop, a thread computes one Philox block, whose lanes go to elements one grid size apart.
#include "common/layout/offset_calculator.h"
#include "gpu/backend.h"
#include "gpu/runtime/launch.cuh"
#include "gpu/tuning.h"
#include "gpurand/detail/vector_access.h"
#include "gpurand/distributions/concepts.h"
#include "gpurand/engines/philox.h"

namespace gpurand::gpu {
namespace {

using tuning::aten::kThreadsPerBlock;

template <class Sampler>
constexpr int kLaneCount = sizeof(PhiloxBlock<>) / sizeof(typename Sampler::RawBits);

// Whether the sampler transforms a whole Philox block before it is split into lanes.
template <class Sampler>
constexpr bool kTransformsBlock = requires { &Sampler::transform_block; };

template <class Sampler>
__device__ __forceinline__ auto generate_lanes(Key key, int round, int aten_thread) {
  const uint64_t counter = AtenLaunchGrid::get_counter(key.offset, round);
  const PhiloxBlock<> block =
      compute_philox_block(key.seed, counter, static_cast<uint32_t>(aten_thread), 0u);
  if constexpr (kTransformsBlock<Sampler>) {
    return Sampler::transform_block(block);
  } else {
    return bit_cast<Array<typename Sampler::RawBits, kLaneCount<Sampler>>>(block);
  }
}

// Each thread emulates N adjacent ATen threads, so that each lane becomes one vector store.
// blockIdx.y distributes the rounds. Selected for large contiguous tensors.
template <int N, class Sampler>
__global__ __launch_bounds__(
    kThreadsPerBlock, tuning::aten::kVectorizedBlocksPerSm<
                          N>) void aten_fill_vectorized_kernel(Sampler sampler, AtenLaunchGrid grid,
                                                               KeySource key_source,
                                                               typename Sampler::Value* out) {
  const Key key = key_source.load();
  // ATen's thread count is a multiple of N, so one shift aligns every lane of every round.
  const int first_aten_thread =
      static_cast<int>(blockIdx.x * kThreadsPerBlock + threadIdx.x) * N - get_misalignment<N>(out);
  if (first_aten_thread >= grid.threads) return;

  for (int round = blockIdx.y; round < grid.rounds; round += gridDim.y) {
    // Prevents nvcc from hoisting the first Philox products of 8 ATen threads into registers, which
    // would lower occupancy.
    int aten_thread = first_aten_thread;
    if constexpr (N == 8) GPURAND_FORCE_INTO_REGISTER(aten_thread);
    Array<Array<typename Sampler::RawBits, N>, kLaneCount<Sampler>> lanes;
    GPURAND_UNROLL
    for (int i = 0; i < N; ++i) {
      const auto raw_bits = generate_lanes<Sampler>(key, round, aten_thread + i);
      GPURAND_UNROLL
      for (int lane = 0; lane < kLaneCount<Sampler>; ++lane) lanes[lane][i] = raw_bits[lane];
    }

    const auto sample_lane = [&](int lane) {
      PackedValues<typename Sampler::Value, N> words;
      sample_fast_path(sampler, lanes[lane], words);
      return words;
    };
    const uint32_t round_end =
        grid.get_first_element(round, kLaneCount<Sampler> - 1) + first_aten_thread + N;
    if (first_aten_thread >= 0 && first_aten_thread + N <= grid.threads &&
        round_end <= grid.numel) {
      GPURAND_UNROLL
      for (int lane = 0; lane < kLaneCount<Sampler>; ++lane) {
        store_vectorized(out + (grid.get_first_element(round, lane) + first_aten_thread),
                         sample_lane(lane));
      }
      continue;
    }
    GPURAND_UNROLL
    for (int lane = 0; lane < kLaneCount<Sampler>; ++lane) {
      const uint32_t lane_begin = grid.get_first_element(round, lane);
      const int end =
          min(static_cast<int>(grid.numel - lane_begin), grid.threads) - first_aten_thread;
      if (end <= 0) break;
      store_range_aligned(out + lane_begin + first_aten_thread, sample_lane(lane),
                          -first_aten_thread, end);
    }
  }
}

// Each thread emulates one ATen thread. Selected for non-contiguous tensors, where that coalesces a
// warp's scalar stores, and for small ones, where it gives more parallelism.
template <class Sampler, class Calculator>
__global__ __launch_bounds__(kThreadsPerBlock) void aten_fill_scalar_kernel(
    Sampler sampler, AtenLaunchGrid grid, KeySource key_source, typename Sampler::Value* out,
    const Calculator offset_calculator) {
  const auto aten_thread = static_cast<int>(blockIdx.x * kThreadsPerBlock + threadIdx.x);
  const Key key = key_source.load();
  for (int round = blockIdx.y; round < grid.rounds; round += gridDim.y) {
    const auto raw_bits = generate_lanes<Sampler>(key, round, aten_thread);
    GPURAND_UNROLL
    for (int lane = 0; lane < kLaneCount<Sampler>; ++lane) {
      const uint32_t element_index = grid.get_first_element(round, lane) + aten_thread;
      if (element_index >= grid.numel) return;
      out[offset_calculator.compute_offsets(element_index)] = sampler(raw_bits[lane]);
    }
  }
}

struct ContiguousOffsets {
  __device__ static uint32_t compute_offsets(uint32_t element_index) { return element_index; }
};

dim3 compute_grid_size(const AtenLaunchGrid& grid, int64_t thread_count, int rounds_per_thread) {
  const auto grid_size_y = min<int64_t>(ceil_div(grid.rounds, rounds_per_thread), kMaxGridSizeY);
  return {static_cast<unsigned>(ceil_div(thread_count, kThreadsPerBlock)),
          static_cast<unsigned>(grid_size_y)};
}

template <int N, class Sampler>
void launch_vectorized(const Sampler& sampler, const AtenLaunchGrid& grid, const KeySource& key,
                       typename Sampler::Value* out, Stream stream) {
  const int64_t thread_count = ceil_div(grid.threads + get_misalignment<N>(out), N);
  constexpr bool kIsComputeBound = sizeof *out <= 2 || kTransformsBlock<Sampler>;
  const int max_rounds = kIsComputeBound || sizeof *out == 8
                             ? tuning::aten::kMaxComputeBoundRoundsPerThread
                             : tuning::aten::kMaxRoundsPerThread;
  const dim3 grid_size = compute_grid_size(
      grid, thread_count, std::clamp(grid.rounds / tuning::aten::kTargetGridSizeY, 1, max_rounds));
  launch_kernel(aten_fill_vectorized_kernel<N, Sampler>, grid_size, {kThreadsPerBlock}, stream,
                sampler, grid, key, out);
}

template <class Sampler>
void launch_fill(const Sampler& sampler, const FillParams& params, const AtenLaunchGrid& grid,
                 const KeySource& key, Stream stream) {
  auto* out = static_cast<typename Sampler::Value*>(params.data);
  const auto launch_scalar = [&]<class Calculator>(const Calculator& offset_calculator) {
    launch_kernel(aten_fill_scalar_kernel<Sampler, Calculator>,
                  compute_grid_size(grid, grid.threads, tuning::aten::kScalarRoundsPerThread),
                  {kThreadsPerBlock}, stream, sampler, grid, key, out, offset_calculator);
  };
  if (!params.shape.is_contiguous())
    return launch_scalar(make_memory_offset_calculator<uint32_t>(params.shape));
  if (grid.numel <= tuning::aten::kMaxScalarElements) return launch_scalar(ContiguousOffsets{});
  if constexpr (sizeof *out <= 2) {
    if (grid.rounds > 1) return launch_vectorized<8>(sampler, grid, key, out, stream);
  }
  launch_vectorized<(sizeof *out < 8 ? 4 : 2)>(sampler, grid, key, out, stream);
}

}  // namespace

void fill_aten_grid(const FillParams& params, const AtenLaunchGrid& grid, const KeySource& key,
                    Stream stream) {
  const auto fill_with_sampler = [&]<class Sampler>(const Sampler& sampler) {
    if constexpr (!SamplerFactory<Sampler>) launch_fill(sampler, params, grid, key, stream);
  };
  visit_gpu_aten_equivalent(params.distribution, grid.vendor, [&](const auto& spec) {
    spec.visit_aten_gpu_sampler(params.dtype, grid.vendor, fill_with_sampler);
  });
}

}  // namespace gpurand::gpu
