// Validates the parameters of randint_, and constructs the sampler for 32 or 64 raw bits per value.
#pragma once

#include <optional>

#include "common/dtype.h"
#include "gpurand/distributions/randint.h"

namespace gpurand {

struct RandIntSpec {
  Integer low;
  std::optional<Integer> optional_high;  // exclusive; defaults to the dtype's maximum + 1

  void check(Dtype dtype) const {
    require(dtype.kind == Dtype::kBool || dtype.is_integer(),
            "t must be bool or an integer type, but is ", dtype.name);
    const Integer exclusive_max = dtype.get_exclusive_max(),
                  high = optional_high.value_or(exclusive_max);
    const Integer min_value = dtype.kind == Dtype::kSigned ? -exclusive_max : 0;
    require(low < high, "low must be less than high, but low=", low, " and high=", high);
    require(min_value <= low && high <= exclusive_max, "low and high must be from ", min_value,
            " to ", exclusive_max, " for ", dtype.name, ", but are ", low, " and ", high);
  }

  void visit_portable_sampler(Dtype dtype, const auto& run) const {
    const Integer range = optional_high.value_or(dtype.get_exclusive_max()) - low;
    visit_unsigned_type(dtype, [&]<class T>(T) {
      // Use 32 raw bits per value, unless at least one value in 4096 would then be rejected.
      if constexpr (sizeof(T) >= 4) {
        if ((Integer{1} << 32) % range >= 1 << 20)
          return run(make_randint_sampler<T, uint64_t>(range));
      }
      run(make_randint_sampler<T, uint32_t>(range));
    });
  }

 private:
  template <class T, class RawBits>
  PortableRandInt<T, RawBits> make_randint_sampler(Integer range) const {
    return {static_cast<T>(low), static_cast<RawBits>(range - 1),
            static_cast<RawBits>((Integer{1} << 8 * sizeof(RawBits)) % range)};
  }
};

}  // namespace gpurand
