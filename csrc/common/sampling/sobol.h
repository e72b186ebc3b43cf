// The Sobol sequence. Coordinate d of point n is the xor of dimension d's direction numbers for the
// set bits of n's Gray code.
#pragma once

#include "common/dtype.h"
#include "common/key_source.h"
#include "gpurand/distributions/normal.h"

namespace gpurand {

struct SobolParams {
  static constexpr int kBitCount = 30;
  static constexpr int kMaxDimensionCount = 21201;
  using Directions = Array<Array<uint32_t, kMaxDimensionCount>, kBitCount>;

  const Directions* directions;
  int dimension_count;
  uint32_t skip, point_count;  // the output has the points [skip, skip + point_count)
  bool scramble, normal;
  KeySource keys;
  Dtype dtype;
  void* data;
  int64_t point_stride, dimension_stride;

  GPURAND_FN uint32_t get_direction(int bit, int dimension) const {
    return (*directions)[bit][dimension];
  }

  GPURAND_FN uint32_t compute_coordinate(uint32_t point, int dimension) const {
    uint32_t word = 0;
    for_each_set_bit(point ^ point >> 1, [&](int bit) { word ^= get_direction(bit, dimension); });
    return word;
  }

  // A tile is 2^log2_tile_size consecutive points. A coordinate in tile t is the xor of the same
  // coordinate in tile t - 1, this value, and get_direction(log2_tile_size +
  // find_lowest_set_bit(t), dimension).
  GPURAND_FN uint32_t get_tile_direction(int log2_tile_size, int dimension) const {
    return log2_tile_size == 0 ? 0 : get_direction(log2_tile_size - 1, dimension);
  }

  GPURAND_FN PhiloxBlock<> get_scramble_key(int dimension) const {
    return PortableStream{keys.load()}.generate_block(dimension, 0u, 0, PortableStream::kSobol);
  }

  // Owen scrambling: flips each bit of a coordinate by a hash of the more significant bits. On the
  // bit-reversed coordinate `reversed`, additions and multiplications have that property (Laine and
  // Karras, 2011, the source of the four constants). Returns the bits in normal order.
  GPURAND_FN static uint32_t scramble_bits(uint32_t reversed, uint32_t key0, uint32_t key1,
                                           uint32_t key2) {
    uint32_t x = reversed + key0;
    x ^= x * 0x6c50b47c;
    x *= key1 | 1;
    x ^= x * 0xb82f1e52;
    x += key2;
    x ^= x * 0xc7afe638;
    x ^= x * 0x8d22f6e6;
    return reverse_bits(x);
  }

  // Converts a 32-bit coordinate to the output type. Unscrambled values round to nearest, as in
  // torch. Scrambled values round down, which keeps each in its stratum; one that would round to 0
  // becomes the midpoint of the first interval, or the minimum subnormal for float16.
  template <class T, bool kScrambled, bool kNormal>
  GPURAND_FN static T convert_coordinate(uint32_t word) {
    if constexpr (std::is_same_v<T, uint32_t>) {
      return word;
    } else if constexpr (kNormal && sizeof(T) == 8) {
      const uint32_t numerator = is_upper_tail(word) ? -word : word;
      return apply_tail_sign(StandardNormal::compute_quantile<false>(
                                 max(to_double(numerator) * 0x1p-32, 0x1p-33)),
                             uint64_t{word} << 32) +
             0.0;
    } else if constexpr (kNormal) {
      return round_to<T>(sample_standard_value<StandardNormal>(word) + 0.f);
    } else if constexpr (sizeof(T) == 8) {
      return kScrambled ? max(to_double(word) * 0x1p-32, 0x1p-33) : to_double(word) * 0x1p-32;
    } else if constexpr (kScrambled) {
      constexpr float kMinValue = std::is_same_v<T, Half> ? 0x1p-24f : 0x1p-25f;
      const float x =
          max(static_cast<float>(static_cast<int32_t>(word >> 8)) * 0x1p-24f, kMinValue);
      if constexpr (sizeof(T) == 2) return round_down_to<T>(x);
      return round_to<T>(x);
    } else {
      const float x = static_cast<float>(static_cast<int32_t>(word >> 2)) * 0x1p-30f;
      return round_to<T>(min(x, widen(step_down(round_to<T>(1)))));
    }
  }

  // Calls visit(T{}, std::bool_constant<scramble>{}, std::bool_constant<normal>{}).
  void visit_types(const auto& visit) const {
    const auto visit_with_type = [&](auto type, auto is_normal) {
      scramble ? visit(type, std::true_type{}, is_normal)
               : visit(type, std::false_type{}, is_normal);
    };
    if (!dtype.is_float()) return visit_with_type(uint32_t{}, std::false_type{});
    visit_float(dtype, [&](auto type) {
      normal ? visit_with_type(type, std::true_type{}) : visit_with_type(type, std::false_type{});
    });
  }
};

}  // namespace gpurand
