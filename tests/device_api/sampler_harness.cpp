// A C interface through which the tests call the samplers with chosen raw bits, bypassing the
// engines.
#include <map>
#include <span>
#include <string>

#include "common/operand.h"
#include "common/output_tensor.h"
#include "common/specs/catalog.h"
#include "gpurand/distributions/concepts.h"
#include "gpurand/distributions/permutation.h"

namespace {

using namespace gpurand;

DistributionSpec make_spec(const std::string& name, const double* parameters) {
  const std::map<std::string, DistributionSpec> specs{
      {"uniform_", UniformSpec{parameters[0], parameters[1]}},
      {"bernoulli_", BernoulliSpec{parameters[0]}},
      {"logistic_", LogisticSpec{parameters[0], std::nullopt, parameters[1]}},
      {"normal_", NormalSpec{parameters[0], parameters[1]}},
      {"exponential_", ExponentialSpec{parameters[0]}},
      {"gumbel_", GumbelSpec{parameters[0], parameters[1]}},
      {"trunc_normal_",
       TruncNormalSpec{parameters[0], parameters[1], parameters[2], parameters[3]}},
      {"copy_stochastic_", CopyStochasticSpec{{Dtype::kFloat, parameters[1] == 8 ? 8 : 4}}},
      {"cauchy_", CauchySpec{parameters[0], parameters[1]}},
      {"log_normal_", LogNormalSpec{parameters[0], parameters[1]}},
      {"gamma_", GammaSpec{{}, {}, false}},
      {"beta_", BetaSpec{}},
      {"poisson_", PoissonSpec{}},
      {"binomial_", BinomialSpec{}},
      {"geometric_", GeometricSpec{{{}, parameters[0]}}},
      {"randint_",
       RandIntSpec{static_cast<Integer>(parameters[0]), static_cast<Integer>(parameters[1])}},
  };
  return specs.at(name);
}

// Writes one value to `out` for each element of `raw_bits`. The slow path receives that element,
// then `second_raw_bits`, then a Weyl sequence.
template <class Sampler>
void sample_each_input(const Sampler& sampler, std::span<const uint64_t> raw_bits,
                       uint64_t second_raw_bits, void* out) {
  using RawBits = typename Sampler::RawBits;
  auto* value = static_cast<typename Sampler::Value*>(out);
  for (const uint64_t first_raw_bits : raw_bits) {
    *value = sampler(static_cast<RawBits>(first_raw_bits));
    if constexpr (HasSlowPath<Sampler>) {
      uint64_t call_count = 0;
      const auto next_raw_bits = [&] {
        ++call_count;
        return static_cast<RawBits>(call_count == 1   ? first_raw_bits
                                    : call_count == 2 ? second_raw_bits
                                                      : call_count * 0x9E3779B97F4A7C15);
      };
      if (sampler.needs_slow_path(static_cast<RawBits>(first_raw_bits)))
        *value = sampler.sample_slow_path(next_raw_bits);
    }
    ++value;
  }
}

// Writes one proposal to `out` for each element of `raw_bits`, or -1 if it is rejected. Each Philox
// block of the proposal consists of that element and `second_raw_bits`.
template <class Factory>
void generate_proposals(const Factory& factory, const double* parameters,
                        std::span<const uint64_t> raw_bits, uint64_t second_raw_bits,
                        OutputTensor out) {
  typename Factory::Inputs inputs;
  std::copy_n(parameters, InputTraits<Factory>::kCount, inputs.elements);
  out.visit<typename Factory::Value>([&]<class T>(T* value) {
    for (const uint64_t first_raw_bits : raw_bits) {
      typename Factory::Words words;
      std::ranges::fill(words.elements, bit_cast<PhiloxBlock<>>(
                                            Array<uint64_t, 2>{first_raw_bits, second_raw_bits}));
      const auto proposal = factory.generate_proposal(inputs, words);
      *value++ = proposal.accepted ? convert_sample<T>(proposal.value)
                                   : convert_sample<T>(SplitCount{-1, 0});
    }
  });
}

}  // namespace

// Writes `count` samples of the op `name` to `out`, whose dtype has the Dtype::Kind `kind` and the
// element size `bytes`. `engine` is "portable", "torch_cuda" or "torch_rocm"; any other value
// selects ATen's CPU sampler. `parameters` has 4 elements.
extern "C" void sample_from_bits(const char* engine, const char* name, const double* parameters,
                                 int kind, int bytes, const uint64_t* raw_bits, size_t count,
                                 uint64_t second_raw_bits, void* out) {
  const DistributionSpec distribution = make_spec(name, parameters);
  const Dtype dtype{static_cast<Dtype::Kind>(kind), bytes, false, ""};
  const auto run = [&]<class Sampler>(const Sampler& sampler) {
    if constexpr (RejectionSampler<Sampler>) {
      generate_proposals(sampler, parameters, {raw_bits, count}, second_raw_bits,
                         {out, dtype.kind, bytes});
    } else if constexpr (SamplerFactory<Sampler>) {
      sample_each_input(
          sampler.make_sampler({static_cast<InputTraits<Sampler>::Real>(parameters[0])}),
          {raw_bits, count}, second_raw_bits, out);
    } else if constexpr (!BitwiseSampler<Sampler>) {
      sample_each_input(sampler, {raw_bits, count}, second_raw_bits, out);
    }
  };
  if (engine == std::string("portable")) return visit_portable_sampler(distribution, dtype, run);
  visit_exact_aten_equivalent(distribution, [&](const auto& spec) {
    if (engine == std::string("torch_cuda"))
      return spec.visit_aten_gpu_sampler(dtype, Vendor::kNvidia, run);
    if (engine == std::string("torch_rocm"))
      return spec.visit_aten_gpu_sampler(dtype, Vendor::kAmd, run);
    spec.template visit_aten_cpu_sampler<true>(dtype, run);
  });
}

// Writes a permutation of `length` elements to `out` for each seed in [0, seed_count), from a
// Feistel network of `round_count` rounds.
extern "C" void compute_permutations(int64_t seed_count, int64_t length, int64_t round_count,
                                     int64_t* out) {
  const Permutation permutation(length, static_cast<int>(round_count));
  for (int64_t seed = 0; seed < seed_count; ++seed) {
    const RowStream row{0, {{static_cast<uint64_t>(seed), 0}}};
    for (int64_t i = 0; i < length; ++i) *out++ = permutation.compute_elements<1>(row, i)[0];
  }
}
