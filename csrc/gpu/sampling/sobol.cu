// The Sobol kernel.
#include <bit>

#include "gpu/backend.h"
#include "gpu/runtime/launch.cuh"
#include "gpu/tuning.h"

namespace gpurand::gpu {
namespace {

using tuning::sobol::kThreadsPerBlock;

// Computes every Sobol fill. A tile is 2^log2_tile_size consecutive points. Each thread keeps one
// dimension and one index in the tile, and visits `tiles_per_thread` consecutive tiles, because its
// coordinate in the next tile then costs only an XOR with two direction numbers.
template <class T, bool kScrambled, bool kNormal>
__global__ __launch_bounds__(kThreadsPerBlock) void sobol_fill_kernel(const SobolParams params,
                                                                      int log2_tile_size,
                                                                      int tiles_per_thread) {
  const uint32_t thread_index = blockIdx.x * kThreadsPerBlock + threadIdx.x;
  if (thread_index >> log2_tile_size >= params.dimension_count) return;
  const bool is_row_major = params.dimension_stride < params.point_stride;
  const int dimension =
      is_row_major ? thread_index % params.dimension_count : thread_index >> log2_tile_size;
  const uint32_t index_in_tile = is_row_major ? thread_index / params.dimension_count
                                              : thread_index & ((1 << log2_tile_size) - 1);

  const uint32_t first_tile = (params.skip >> log2_tile_size) + blockIdx.y * tiles_per_thread;
  const uint32_t skipped_tile_count = (first_tile << log2_tile_size | index_in_tile) < params.skip;
  uint32_t tile = first_tile + skipped_tile_count;
  const uint32_t point = tile << log2_tile_size | index_in_tile;
  const uint32_t end = params.skip + params.point_count;
  if (point >= end) return;
  const uint32_t last_tile =
      min(first_tile + tiles_per_thread - 1, tile + ((end - 1 - point) >> log2_tile_size));
  if (tile > last_tile) return;

  const PhiloxBlock<> key = kScrambled ? params.get_scramble_key(dimension) : PhiloxBlock<>{};
  const uint32_t tile_direction = params.get_tile_direction(log2_tile_size, dimension);
  uint32_t word = params.compute_coordinate(point, dimension);
  T* out = static_cast<T*>(params.data) + (point - params.skip) * params.point_stride +
           dimension * params.dimension_stride;
  const auto store_coordinate = [&] {
    *out = SobolParams::convert_coordinate<T, kScrambled, kNormal>(
        kScrambled ? SobolParams::scramble_bits(reverse_bits(word), key[0], key[1], key[2]) : word);
    out += params.point_stride << log2_tile_size;
  };
  store_coordinate();
#pragma unroll 4
  for (++tile; tile <= last_tile; ++tile) {
    word ^= tile_direction ^
            params.get_direction(log2_tile_size + find_lowest_set_bit(tile), dimension);
    store_coordinate();
  }
}

}  // namespace

void fill_sobol(const SobolParams& params, Stream stream) {
  using namespace tuning::sobol;
  const int64_t numel = int64_t{params.point_count} * params.dimension_count;
  const int log2_target_tile_size =
      max(kLog2MaxTileValues - static_cast<int>(std::bit_width<unsigned>(params.dimension_count)),
          kLog2MinTileSize);
  const auto log2_tile_size =
      min<int>(log2_target_tile_size, std::bit_width(params.point_count) - 1);
  const int64_t tile_count = ((params.skip + params.point_count - 1) >> log2_tile_size) -
                             (params.skip >> log2_tile_size) + 1;
  const auto tiles_per_thread = static_cast<int>(
      max(std::clamp<int64_t>(numel >> kLog2TargetThreadCount, 1, kMaxTilesPerThread),
          ceil_div(tile_count, kMaxGridSizeY)));
  const dim3 grid(ceil_div(int64_t{params.dimension_count} << log2_tile_size, kThreadsPerBlock),
                  ceil_div(tile_count, tiles_per_thread));
  params.visit_types([&]<class T>(T, auto is_scrambled, auto is_normal) {
    launch_kernel(sobol_fill_kernel<T, decltype(is_scrambled)::value, decltype(is_normal)::value>,
                  grid, {kThreadsPerBlock}, stream, params, log2_tile_size, tiles_per_thread);
  });
}

}  // namespace gpurand::gpu
