// One traits class per instruction set: Baseline, Avx2 and Avx512. Simd::run(body) inlines `body`
// and all its callees into a function that is compiled for that instruction set. The library
// therefore needs no -m compiler flags, and no shared function contains instructions that the
// processor may lack.
#pragma once

#include "cpu/backend.h"
#include "gpurand/engines/philox.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace gpurand::cpu {

inline constexpr int kMaxLaneCount = 32;

// The compiler's default target, with one lane. The other instruction sets have the same interface.
struct Baseline {
  using Word = uint32_t;
  static constexpr int kLaneCount = 1;
#ifdef __FP_FAST_FMAF
  static constexpr bool kHasFma = true;
#else
  static constexpr bool kHasFma = false;
#endif

  [[gnu::flatten]] static void run(const auto& body) { body(); }

  // Returns the Word whose lane i is get_word(i).
  static Word make_lanes(const auto& get_word) { return get_word(0); }

  // Stores one block per lane in `out`.
  static void store_blocks(const PhiloxBlock<Word>& block, PhiloxBlock<>* out) { *out = block; }

  // transpose_cubics copies the coefficients of kCubicsPerTranspose cubics to four arrays, one per
  // coefficient, which start at `out` and are `stride` floats apart.
  static constexpr int kCubicsPerTranspose = 1;
  static void transpose_cubics(const Cubic* const* cubics, float* out, int64_t stride) {
    for (const float coefficient : bit_cast<Array<float, 4>>(**cubics).elements)
      *std::exchange(out, out + stride) = coefficient;
  }
};

#ifdef __x86_64__

#define GPURAND_AVX2 gnu::target("avx2,fma")
#define GPURAND_AVX512 gnu::target("avx2,fma,avx512f,avx512dq,avx512bw,avx512vl")

// One Philox word per lane. Each is in the low half of a 64-bit lane, which is the operand format
// of the widening multiply.
template <class Isa>
struct Lanes {
  static constexpr int kVectorCount = 4;  // independent vectors hide the multiply latency
  static constexpr int kLanesPerVector = sizeof(typename Isa::Vector) / 8;

  typename Isa::Vector vectors[kVectorCount];

  Lanes() = default;
  // GCC's implicit copy moves 16 bytes at a time through memory, which halves the throughput.
  GPURAND_FN Lanes(const Lanes& other) { *this = other; }
  GPURAND_FN Lanes& operator=(const Lanes& other) {
    GPURAND_UNROLL
    for (int i = 0; i < kVectorCount; ++i) vectors[i] = other.vectors[i];
    return *this;
  }

  GPURAND_FN explicit Lanes(uint32_t word) {
    GPURAND_UNROLL
    for (auto& vector : vectors) Isa::broadcast(word, vector);
  }

  GPURAND_FN Lanes operator^(const Lanes& other) const {
    Lanes result;
    GPURAND_UNROLL
    for (int i = 0; i < kVectorCount; ++i) result.vectors[i] = vectors[i] ^ other.vectors[i];
    return result;
  }

  GPURAND_FN Lanes operator+(const Lanes& other) const {
    Lanes result;
    GPURAND_UNROLL
    for (int i = 0; i < kVectorCount; ++i) result.vectors[i] = vectors[i] + other.vectors[i];
    return result;
  }

  GPURAND_FN friend WideProduct<Lanes> multiply_wide(const Lanes& word, uint32_t factor) {
    WideProduct<Lanes> product;
    GPURAND_UNROLL
    for (int i = 0; i < kVectorCount; ++i) {
      Isa::multiply(word.vectors[i], factor, product.low.vectors[i]);
      product.high.vectors[i] = product.low.vectors[i] >> 32;
    }
    return product;
  }
};

// The members that Avx2 and Avx512 share.
template <class Isa>
struct SimdBase {
  using Word = Lanes<Isa>;
  static constexpr bool kHasFma = true;

  // The lanes are permuted so that store_blocks() moves no word across a 128-bit boundary.
  GPURAND_FN static Word make_lanes(const auto& get_word) {
    Word words;
    GPURAND_UNROLL
    for (int i = 0; i < Word::kVectorCount; ++i) {
      GPURAND_UNROLL
      for (int lane = 0; lane < Word::kLanesPerVector; ++lane) {
        words.vectors[i][lane] =
            get_word(Word::kLanesPerVector * i + lane / 2 + lane % 2 * Word::kLanesPerVector / 2);
      }
    }
    return words;
  }

  GPURAND_FN static void store_blocks(const PhiloxBlock<Word>& block, PhiloxBlock<>* out) {
    GPURAND_UNROLL
    for (int i = 0; i < Word::kVectorCount; ++i, out += Word::kLanesPerVector) {
      typename Isa::Vector words01, words23, blocks[2];
      Isa::template shuffle_lanes<kEven>(block[0].vectors[i], block[1].vectors[i], words01);
      Isa::template shuffle_lanes<kEven>(block[2].vectors[i], block[3].vectors[i], words23);
      Isa::template shuffle_lanes<kEven>(words01, words23, blocks[0]);
      Isa::template shuffle_lanes<kOdd>(words01, words23, blocks[1]);
      memcpy(out, &blocks[0], sizeof blocks[0]);
      memcpy(out + Word::kLanesPerVector / 2, &blocks[1], sizeof blocks[1]);
    }
  }

  static constexpr int kCubicsPerTranspose = 8;
  [[GPURAND_AVX2]] static void transpose_cubics(const Cubic* const* cubics, float* out,
                                                int64_t stride) {
    __m256 rows[4];
    for (int i = 0; i < 4; ++i) rows[i] = _mm256_loadu2_m128(&cubics[i + 4]->c0, &cubics[i]->c0);
    const __m256 words01[] = {_mm256_shuffle_ps(rows[0], rows[1], kEven),
                              _mm256_shuffle_ps(rows[0], rows[1], kOdd)};
    const __m256 words23[] = {_mm256_shuffle_ps(rows[2], rows[3], kEven),
                              _mm256_shuffle_ps(rows[2], rows[3], kOdd)};
    for (int i = 0; i < 2; ++i) {
      _mm256_store_ps(out + i * stride, _mm256_shuffle_ps(words01[i], words23[i], kEven));
      _mm256_store_ps(out + (i + 2) * stride, _mm256_shuffle_ps(words01[i], words23[i], kOdd));
    }
  }

 private:
  // shufps masks. In each 128 bits, they select the two even or odd words of the first vector,
  // followed by those of the second.
  static constexpr int kEven = 0x88, kOdd = 0xDD;
};

// Vectors are passed by reference, because the callers are compiled for baseline x86-64 until they
// are inlined.
struct Avx2 : SimdBase<Avx2> {
  using Vector [[gnu::vector_size(32)]] = uint64_t;
  static constexpr int kLaneCount = 16;

  [[GPURAND_AVX2, gnu::flatten]] static void run(const auto& body) { body(); }

  [[GPURAND_AVX2]] static void broadcast(uint32_t word, Vector& out) {
    out = Vector(_mm256_set1_epi32(static_cast<int>(word)));
  }
  [[GPURAND_AVX2]] static void multiply(const Vector& words, uint32_t factor, Vector& out) {
    out = Vector(_mm256_mul_epu32(__m256i(words), _mm256_set1_epi64x(factor)));
  }
  template <int kMask>
  [[GPURAND_AVX2]] static void shuffle_lanes(const Vector& a, const Vector& b, Vector& out) {
    out = Vector(_mm256_shuffle_ps(__m256(a), __m256(b), kMask));
  }
};

struct Avx512 : SimdBase<Avx512> {
  using Vector [[gnu::vector_size(64)]] = uint64_t;
  static constexpr int kLaneCount = kMaxLaneCount;

  [[GPURAND_AVX512, gnu::flatten]] static void run(const auto& body) { body(); }

  [[GPURAND_AVX512]] static void broadcast(uint32_t word, Vector& out) {
    out = Vector(_mm512_set1_epi32(static_cast<int>(word)));
  }
  [[GPURAND_AVX512]] static void multiply(const Vector& words, uint32_t factor, Vector& out) {
    out = Vector(_mm512_maskz_mul_epu32(0xff, __m512i(words), _mm512_set1_epi64(factor)));
  }
  template <int kMask>
  [[GPURAND_AVX512]] static void shuffle_lanes(const Vector& a, const Vector& b, Vector& out) {
    out = Vector(_mm512_shuffle_ps(__m512(a), __m512(b), kMask));
  }
};

#endif

// Calls visit(Simd{}) with the traits class of `isa`.
void visit_isa([[maybe_unused]] Isa isa, const auto& visit) {
#ifdef __x86_64__
  if (isa == Isa::kAvx512) return visit(Avx512{});
  if (isa == Isa::kAvx2) return visit(Avx2{});
#endif
  visit(Baseline{});
}

// Like visit_isa, but uses Avx2 for AVX-512. For code that gains too little from AVX-512 to justify
// a third instantiation.
void visit_up_to_avx2([[maybe_unused]] Isa isa, const auto& visit) {
#ifdef __x86_64__
  if (isa != Isa::kBaseline) return visit(Avx2{});
#endif
  visit(Baseline{});
}

}  // namespace gpurand::cpu
