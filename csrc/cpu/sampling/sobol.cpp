// Sobol points on the CPU. Points are generated in aligned tiles of 2^k points. All coordinates of
// a tile are in one array, so that the loops are long and vectorize even with few dimensions.
#include <bit>
#include <vector>

#include "cpu/simd/sample_loop.h"

namespace gpurand::cpu {
namespace {

// Generates the tiles that overlap the requested points. Each tile is the previous one xor a
// precomputed delta.
class TileGenerator {
 public:
  explicit TileGenerator(const SobolParams& params)
      : params_(params),
        log2_tile_size_(min<int>(std::bit_width<unsigned>(kBatchSize / params.dimension_count),
                                 std::bit_width(params.point_count) - 1)),
        words_per_tile_(params.dimension_count << log2_tile_size_),
        first_tile_(params.skip >> log2_tile_size_),
        last_tile_((params.skip + params.point_count - 1) >> log2_tile_size_) {
    for (int bit = 0; (first_tile_ ^ last_tile_) >> bit != 0; ++bit) {
      append_tile(tile_deltas_, [&](int dimension) {
        return to_stored_order(params.get_tile_direction(log2_tile_size_, dimension) ^
                               params.get_direction(log2_tile_size_ + bit, dimension));
      });
    }
    if (!params.scramble) return;
    std::vector<PhiloxBlock<>> keys(params.dimension_count);
    for (int dimension = 0; dimension < params.dimension_count; ++dimension)
      keys[dimension] = params.get_scramble_key(dimension);
    for (int word = 0; word < 3; ++word)
      append_tile(scramble_keys_, [&](int dimension) { return keys[dimension][word]; });
  }

  template <class Simd, class T, bool kScrambled, bool kNormal>
  void fill_output() const {
    const bool is_contiguous = params_.point_stride == params_.dimension_count &&
                               (params_.dimension_stride == 1 || params_.dimension_count == 1);
    parallel_for(last_tile_ - first_tile_ + 1, words_per_tile_, [&](int64_t begin, int64_t end) {
      std::vector<uint32_t> words = compute_tile(static_cast<uint32_t>(first_tile_ + begin));
      std::vector<T> values(words_per_tile_);
      for (auto tile_index = static_cast<uint32_t>(first_tile_ + begin);
           tile_index < first_tile_ + end; ++tile_index) {
        const int64_t first_point = (int64_t{tile_index} << log2_tile_size_) - params_.skip;
        const bool writes_directly = is_contiguous && first_point >= 0 &&
                                     first_point + (1 << log2_tile_size_) <= params_.point_count;
        T* out = writes_directly
                     ? static_cast<T*>(params_.data) + first_point * params_.dimension_count
                     : values.data();
        const uint32_t* delta =
            tile_index == first_tile_ + begin
                ? nullptr
                : &tile_deltas_[words_per_tile_ * find_lowest_set_bit(tile_index)];
        advance_tile<Simd, T, kScrambled, kNormal>(words.data(), delta, out);
        if (!writes_directly) scatter_tile(values.data(), first_point);
      }
    });
  }

 private:
  // Returns `word` as the tiles store it: bit-reversed if scrambling is enabled. Scrambling starts
  // from reversed words, and reversal commutes with xor.
  uint32_t to_stored_order(uint32_t word) const {
    return params_.scramble ? reverse_bits(word) : word;
  }

  // Appends to `out` a tile in which every point has get_word(dimension) at each dimension.
  void append_tile(std::vector<uint32_t>& out, const auto& get_word) const {
    for (int i = 0; i < words_per_tile_; ++i)
      out.push_back(i < params_.dimension_count ? get_word(i)
                                                : out[out.size() - params_.dimension_count]);
  }

  // Computes the words of tile `tile_index` directly, without a previous tile.
  std::vector<uint32_t> compute_tile(uint32_t tile_index) const {
    std::vector<uint32_t> words(words_per_tile_);
    const int dimensions = params_.dimension_count;
    for (int dimension = 0; dimension < dimensions; ++dimension)
      words[dimension] =
          to_stored_order(params_.compute_coordinate(tile_index << log2_tile_size_, dimension));
    for (int point = 1; point < 1 << log2_tile_size_; ++point) {
      for (int dimension = 0; dimension < dimensions; ++dimension) {
        words[point * dimensions + dimension] =
            words[(point - 1) * dimensions + dimension] ^
            to_stored_order(params_.get_direction(find_lowest_set_bit(point), dimension));
      }
    }
    return words;
  }

  // Xors `delta`, unless it is null, into the tile `words`, and stores the tile's values in `out`.
  template <class Simd, class T, bool kScrambled, bool kNormal>
  void advance_tile(uint32_t* words, const uint32_t* delta, T* out) const {
    Simd::run([=, size = words_per_tile_, keys = scramble_keys_.data()]() GPURAND_INLINE_LAMBDA {
      const auto [local_words, local_size, local_keys, local_out] =
          std::tuple(words, size, keys, out);
      if (delta != nullptr)
        std::transform(local_words, local_words + local_size, delta, local_words, std::bit_xor());
#pragma GCC ivdep
      for (int i = 0; i < local_size; ++i) {
        local_out[i] = SobolParams::convert_coordinate<T, kScrambled, kNormal>(
            kScrambled ? SobolParams::scramble_bits(local_words[i], local_keys[i],
                                                    local_keys[local_size + i],
                                                    local_keys[2 * local_size + i])
                       : local_words[i]);
      }
    });
  }

  // Copies the points of a tile that are in bounds to the strided output. `first_point` is the
  // output index of the tile's first point, and may be negative.
  template <class T>
  void scatter_tile(const T* values, int64_t first_point) const {
    const auto end = min<int64_t>(first_point + (1 << log2_tile_size_), params_.point_count);
    for (auto point = max<int64_t>(first_point, 0); point < end; ++point) {
      const auto* source = values + (point - first_point) * params_.dimension_count;
      auto* destination = static_cast<T*>(params_.data) + point * params_.point_stride;
      for (int dimension = 0; dimension < params_.dimension_count; ++dimension)
        destination[dimension * params_.dimension_stride] = source[dimension];
    }
  }

  const SobolParams& params_;
  int log2_tile_size_;  // a tile has 2^log2_tile_size_ points
  int words_per_tile_;
  uint32_t first_tile_, last_tile_;
  // One tile per bit. Tile t is tile t - 1 xor entry find_lowest_set_bit(t).
  std::vector<uint32_t> tile_deltas_;
  // One tile for each of the three words of the scramble keys.
  std::vector<uint32_t> scramble_keys_;
};

}  // namespace

void fill_sobol(const SobolParams& params, Isa isa) {
  const TileGenerator generator(params);
  visit_up_to_avx2(isa, [&]<class Simd>(Simd) {
    params.visit_types([&]<class T>(T, auto is_scrambled, auto is_normal) {
      generator.fill_output<Simd, T, decltype(is_scrambled)::value, decltype(is_normal)::value>();
    });
  });
}

}  // namespace gpurand::cpu
