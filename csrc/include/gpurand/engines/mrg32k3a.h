// MRG32k3a (L'Ecuyer, 1999).
#pragma once

#include <cmath>

#include "gpurand/detail/math/arithmetic.h"

namespace gpurand {

struct Mrg32k3a {
  static constexpr uint32_t kM1 = 4294967087, kM2 = 4294944443;
  static constexpr int kStateLength = 3;
  static constexpr int kSubsequenceLog2 = 76;
  static constexpr int kStepsPerJump = 400;

  using Triple = Array<uint32_t, 3>;

  template <uint32_t kModulus>
  struct Matrix {
    Array<Triple, 3> columns{{{{1, 0, 0}}, {{0, 1, 0}}, {{0, 0, 1}}}};

    GPURAND_FN Triple operator*(const Triple& vector) const {
      Triple product;
      for (int row = 0; row < 3; ++row) {
        uint64_t sum = 0;
        for (int k = 0; k < 3; ++k) sum += uint64_t{columns[k][row]} * vector[k] % kModulus;
        product[row] = static_cast<uint32_t>(sum % kModulus);
      }
      return product;
    }
    GPURAND_FN Matrix operator*(const Matrix& other) const {
      return {{{*this * other.columns[0], *this * other.columns[1], *this * other.columns[2]}}};
    }
  };

  struct Jump {
    Matrix<kM1> x;
    Matrix<kM2> y;

    GPURAND_FN Jump operator*(const Jump& other) const { return {other.x * x, other.y * y}; }
  };

  // The state of the two components, oldest value first. Any residue of magnitude below 2^32 is
  // valid, because the products are then exact in a double.
  Array<double, 3> x, y;

  static Jump get_unit_jump() {
    return {{{{{{0, 0, kM1 - 810728}}, {{1, 0, 1403580}}, {{0, 1, 0}}}}},
            {{{{{0, 0, kM2 - 1370589}}, {{1, 0, 0}}, {{0, 1, 527612}}}}}};
  }

  // scale(seed_word, modulus) is the vendor library's function from half of the seed to a state
  // word.
  static Mrg32k3a from_seed(uint64_t seed, const auto& scale) {
    const uint32_t low_word = static_cast<uint32_t>(seed) ^ 0x55555555;
    const uint32_t high_word = static_cast<uint32_t>(seed >> 32) ^ 0xAAAAAAAA;
    const auto make_state = [&](uint32_t seed_word, uint32_t modulus) {
      return static_cast<double>(scale(seed_word, modulus) % modulus);
    };
    return {{{make_state(low_word, kM1), make_state(high_word, kM1), make_state(low_word, kM1)}},
            {{make_state(high_word, kM2), make_state(low_word, kM2), make_state(high_word, kM2)}}};
  }

  // Returns whether a component is all zeros, in which case it remains zero.
  bool is_degenerate() const { return x[0] + x[1] + x[2] == 0 || y[0] + y[1] + y[2] == 0; }

  // Requires nonnegative residues, so it must not be called after next().
  GPURAND_FN Mrg32k3a skip_ahead(const Jump& jump) const {
    return {apply_matrix(jump.x, x), apply_matrix(jump.y, y)};
  }

  // Returns a value in [1, kM1].
  GPURAND_FN uint32_t next() {
    x = {{x[1], x[2], compute_centered_residue<kM1>(std::fma(x[1], 1403580.0, x[0] * -810728.0))}};
    y = {{y[1], y[2], compute_centered_residue<kM2>(std::fma(y[2], 527612.0, y[0] * -1370589.0))}};
    const uint32_t a = to_nonnegative_residue<kM1>(x[2]);
    const uint32_t b = to_nonnegative_residue<kM2>(y[2]);
    return a - b + (a <= b ? kM1 : 0);
  }

 private:
  // Adding this constant rounds to an integer, which the low bits of the sum then hold.
  static constexpr double kRoundingConstant = 0x1.8p52;

  template <uint32_t kModulus>
  GPURAND_FN static double compute_centered_residue(double n) {
    const double quotient = std::fma(n, 1.0 / kModulus, kRoundingConstant) - kRoundingConstant;
    return std::fma(quotient, -double{kModulus}, n);
  }

  template <uint32_t kModulus>
  GPURAND_FN static uint32_t to_nonnegative_residue(double centered_residue) {
    const auto word =
        static_cast<uint32_t>(bit_cast<uint64_t>(centered_residue + kRoundingConstant));
    return word + (static_cast<int32_t>(word) < 0 ? kModulus : 0);
  }

  template <uint32_t kModulus>
  GPURAND_FN static Array<double, 3> apply_matrix(const Matrix<kModulus>& matrix,
                                                  const Array<double, 3>& state) {
    const Triple product =
        matrix * Triple{{static_cast<uint32_t>(state[0]), static_cast<uint32_t>(state[1]),
                         static_cast<uint32_t>(state[2])}};
    return {{static_cast<double>(product[0]), static_cast<double>(product[1]),
             static_cast<double>(product[2])}};
  }
};

}  // namespace gpurand
