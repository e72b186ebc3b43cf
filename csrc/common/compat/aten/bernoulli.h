// Samplers that emulate ATen's bernoulli_.
#pragma once

#include "gpurand/distributions/tensor_bernoulli.h"

namespace gpurand {

// Evaluates ATen's test `u < p` on a uniform value u as one integer comparison. T is an unsigned
// integer that holds the output's bit pattern.
template <class T, class Converter>
struct AtenBernoulli {
  using RawBits = typename Converter::RawBits;
  using Value = T;

  Converter converter;
  RawBits numerator_threshold;  // the first numerator with u >= p
  T one;
  T fallback;  // the result for u >= p: 0, or `one` if p is 1 (where ATen returns 0 for u = 1)

  AtenBernoulli(Converter converter, double p, T one)
      : converter(converter), one(one), fallback(p == 1 ? one : 0) {
    const auto rounded_p = static_cast<decltype(converter.convert_to_uniform(0))>(p);
    numerator_threshold = bisect<RawBits>(Converter::kNumeratorBits, [&](RawBits numerator) {
      return converter.convert_to_uniform(numerator) < rounded_p;
    });
  }

  GPURAND_FN T operator()(RawBits raw_bits) const {
    return converter.extract_numerator(raw_bits) < numerator_threshold ? one : fallback;
  }

#ifdef GPURAND_PTX
  // Packs four 1-byte values into each of `words`. A predicated addition is cheaper than a select
  // and a byte insertion. Returns false: no value needs a slow path.
  template <int N>
  __device__ bool sample_packed(const Array<RawBits, N>& raw_bits,
                                Array<uint32_t, N / 4>& words) const
    requires(sizeof(T) == 1)
  {
    GPURAND_UNROLL
    for (int i = 0; i < N; ++i) {
      if (i % 4 == 0) words[i / 4] = fallback * 0x01010101u;
      asm("{ .reg .pred below; setp.lo.u32 below, %1, %2; @below add.u32 %0, %0, %3; }"
          : "+r"(words[i / 4])
          : "r"(converter.extract_numerator(raw_bits[i])), "r"(numerator_threshold),
            "r"((1u - fallback) << i % 4 * 8));
    }
    return false;
  }
#endif
};

// Bernoulli with a per-element p. ATen tests `u <= p` on a GPU (kInclusive), and `u < p` on the
// CPU.
template <class T, class R, class Converter, bool kInclusive>
struct AtenTensorBernoulli : ProbabilityInput<R> {
  using RawBits = typename Converter::RawBits;
  using Value = T;

  Converter converter;
  T one;
  R p = 0;

  GPURAND_FN AtenTensorBernoulli make_sampler(Array<R, 1> inputs) const {
    return {{}, converter, one, inputs[0]};
  }

  GPURAND_FN T operator()(RawBits raw_bits) const {
    const R u = converter.convert_to_uniform(converter.extract_numerator(raw_bits));
    return (kInclusive ? u <= p : u < p) ? one : 0;
  }
};

}  // namespace gpurand
