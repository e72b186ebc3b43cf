// The list of distributions and fused ops, and their capabilities. The backends and the extension
// dispatch through it.
//
// A spec holds the parameters of one call, and has these members:
//
//   check(dtype)                        validates the scalar parameters and all dtypes
//   check_values(dtype, inputs)         optional; validates the bounds of per-element inputs
//   check_aten_values(inputs)           optional; replaces it for ParameterRange::kAten
//   visit_portable_sampler(dtype, run)  calls run(sampler) with the portable sampler or factory
//   visit_aten_*_sampler(...)           likewise for ATen's kernels, if HasAtenEquivalent
#pragma once

#include <variant>

#include "common/specs/bernoulli.h"
#include "common/specs/beta.h"
#include "common/specs/bits.h"
#include "common/specs/cauchy.h"
#include "common/specs/counts.h"
#include "common/specs/dirichlet.h"
#include "common/specs/exponential.h"
#include "common/specs/fused.h"
#include "common/specs/geometric.h"
#include "common/specs/gumbel.h"
#include "common/specs/log_normal.h"
#include "common/specs/logistic.h"
#include "common/specs/normal.h"
#include "common/specs/randint.h"
#include "common/specs/trunc_normal.h"
#include "common/specs/uniform.h"

namespace gpurand {

using DistributionSpec =
    std::variant<UniformSpec, BernoulliSpec, TensorBernoulliSpec, LogisticSpec, NormalSpec,
                 ExponentialSpec, GumbelSpec, TruncNormalSpec, RandIntSpec, BitsSpec, CauchySpec,
                 LogNormalSpec, GammaSpec, BetaSpec, DirichletSpec, PoissonSpec, BinomialSpec,
                 GeometricSpec, AddNoiseSpec, CopyStochasticSpec, AddStochasticSpec, DropoutSpec>;

template <class D, class... Candidates>
concept IsOneOf = (std::is_same_v<D, Candidates> || ...);

// The op's first argument is the first of its per-element inputs.
template <class D>
concept ReadsFirstTensor = IsOneOf<D, AddNoiseSpec, AddStochasticSpec, DropoutSpec>;

// The op also accepts a list of tensors.
template <class D>
concept SupportsForeach = IsOneOf<D, AddNoiseSpec, CopyStochasticSpec, AddStochasticSpec>;

// The first per-element input must hold integers, even in a float tensor.
template <class D>
concept HasIntegerFirstInput = IsOneOf<D, BinomialSpec>;

// gpurand can reproduce the values of ATen's op for this distribution.
template <class D>
concept HasAtenEquivalent =
    IsOneOf<D, UniformSpec, BernoulliSpec, TensorBernoulliSpec, NormalSpec, ExponentialSpec>;

// The values of the ATen equivalent depend on the device's math library (log, sin, cos).
template <class D>
concept NeedsMathLibrary = IsOneOf<D, NormalSpec, ExponentialSpec>;

// Any device can compute the values of the ATen equivalent exactly.
template <class D>
concept HasExactAtenEquivalent = HasAtenEquivalent<D> && !NeedsMathLibrary<D>;

// Calls run(sampler) with the sampler or sampler factory of the portable stream.
void visit_portable_sampler(const DistributionSpec& distribution, Dtype dtype, const auto& run) {
  std::visit([&](const auto& spec) { spec.visit_portable_sampler(dtype, run); }, distribution);
}

// Like visit_portable_sampler, but does nothing unless the spec satisfies SupportsForeach.
template <class Run>
void visit_foreach_factory(const DistributionSpec& distribution, Dtype dtype, const Run& run) {
  std::visit(
      [&]<class D>(const D& spec) {
        if constexpr (SupportsForeach<D>) spec.visit_portable_sampler(dtype, run);
      },
      distribution);
}

inline bool has_aten_equivalent(const DistributionSpec& distribution) {
  return std::visit([]<class D>(const D&) { return HasAtenEquivalent<D>; }, distribution);
}

// False for a distribution that has no ATen equivalent.
inline bool needs_math_library(const DistributionSpec& distribution) {
  return std::visit([]<class D>(const D&) { return NeedsMathLibrary<D>; }, distribution);
}

// Whether any device can compute ATen's values for a GPU of `vendor`: exactly if they need no math
// library, and approximately for NVIDIA's normal distribution.
inline bool can_emulate_on(const DistributionSpec& distribution, Vendor vendor) {
  if (std::holds_alternative<NormalSpec>(distribution)) return vendor == Vendor::kNvidia;
  return has_aten_equivalent(distribution) && !needs_math_library(distribution);
}

// Whether this build has a GPU kernel that computes ATen's values for a GPU of `vendor`. A ROCm
// build has only the emulated ones, because parity with AMD's math library is unverified.
inline bool has_gpu_aten_kernel(const DistributionSpec& distribution, Vendor vendor) {
  return kVendor == Vendor::kAmd ? can_emulate_on(distribution, vendor)
                                 : has_aten_equivalent(distribution);
}

// Each of the following functions calls visit(spec) if its condition holds, and returns whether it
// did. It instantiates `visit` only for the specs that can meet the condition.

// Condition: has_aten_equivalent(distribution).
bool visit_aten_equivalent(const DistributionSpec& distribution, const auto& visit) {
  return std::visit(
      [&]<class D>(const D& spec) {
        if constexpr (HasAtenEquivalent<D>) visit(spec);
        return HasAtenEquivalent<D>;
      },
      distribution);
}

// Condition: has_aten_equivalent(distribution) && !needs_math_library(distribution).
bool visit_exact_aten_equivalent(const DistributionSpec& distribution, const auto& visit) {
  return std::visit(
      [&]<class D>(const D& spec) {
        if constexpr (HasExactAtenEquivalent<D>) visit(spec);
        return HasExactAtenEquivalent<D>;
      },
      distribution);
}

// Condition: can_emulate_on(distribution, vendor).
bool visit_emulatable_aten_equivalent(const DistributionSpec& distribution, Vendor vendor,
                                      const auto& visit) {
  if (!can_emulate_on(distribution, vendor)) return false;
  const auto* normal = std::get_if<NormalSpec>(&distribution);
  if (normal == nullptr) return visit_exact_aten_equivalent(distribution, visit);
  visit(*normal);
  return true;
}

// Condition: has_gpu_aten_kernel(distribution, vendor).
bool visit_gpu_aten_equivalent(const DistributionSpec& distribution, Vendor vendor,
                               const auto& visit) {
  if constexpr (kVendor == Vendor::kAmd) {
    return visit_emulatable_aten_equivalent(distribution, vendor, visit);
  } else {
    return visit_aten_equivalent(distribution, visit);
  }
}

}  // namespace gpurand
