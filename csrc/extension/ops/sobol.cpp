// Builds the table of direction numbers, validates the arguments, and runs the Sobol kernel.
#include "extension/ops/sobol.h"

#include <ATen/ops/_sobol_engine_initialize_state.h>
#include <ATen/ops/zeros.h>

#include "extension/runtime/key_resolver.h"

namespace gpurand::ops {
namespace {

// ATen provides the Joe-Kuo direction numbers as [dimension][bit], scaled to 30 bits. This table
// is [bit][dimension], scaled to 32 bits.
const SobolParams::Directions& get_sobol_directions() {
  static const auto table = [] {
    at::Tensor state = at::zeros({SobolParams::kMaxDimensionCount, SobolParams::kBitCount},
                                 at::device(at::kCPU).dtype(at::kLong));
    const auto aten_directions =
        at::_sobol_engine_initialize_state_(state, SobolParams::kMaxDimensionCount)
            .accessor<int64_t, 2>();
    auto directions = std::make_unique<SobolParams::Directions>();
    for (int dimension = 0; dimension < SobolParams::kMaxDimensionCount; ++dimension) {
      for (int bit = 0; bit < SobolParams::kBitCount; ++bit)
        (*directions)[bit][dimension] = static_cast<uint32_t>(aten_directions[dimension][bit] << 2);
    }
    return directions;
  }();
  return *table;
}

}  // namespace

c10::IValue run_sobol(const Arguments& arguments) {
  at::Tensor t = get_output_tensor(arguments.get_op_info(), arguments.get_first().toTensor());
  // A symbolic skip is checked when the compiled code runs.
  const int64_t skip = arguments["skip"].isInt() ? arguments["skip"].toInt() : 0;
  const bool scramble = arguments["scramble"].toBool(), normal = arguments["normal"].toBool();
  const std::optional<at::Generator> generator = arguments.get_generator();
  const at::Tensor key = arguments.get_key();
  check_tensor(t);
  const Dtype dtype = get_dtype(t);
  require(
      (dtype.is_float() && !dtype.complex) || (dtype.is_integer() && dtype.bytes == 4),
      "t must be float16, bfloat16, float32, float64, or int32 or uint32 for raw words, but is ",
      dtype.name);
  if (normal) require_real_float(dtype);
  require(t.dim() == 2, "t must have shape [points, dimensions], but has shape ", t.sym_sizes());
  require(scramble || (!generator && !key.defined()),
          "a key or generator needs scramble=True, but scramble is False");
  check_key_source(key, generator, t);
  if (key.defined() && key.dim() != 1)
    throw_invalid_argument("key must be one key, of shape [2], but has shape ", key.sym_sizes());
  if (generator) check_generator(*generator, t.device(), {EngineSpec::kPortable});
  if (!has_static_sizes(t)) return t;
  require(t.size(1) <= SobolParams::kMaxDimensionCount,
          "t must have at most 21201 dimensions, but has ", t.size(1));
  require(0 <= skip && skip <= (int64_t{1} << SobolParams::kBitCount) - t.size(0),
          "skip must not be negative, and skip + points at most 2^30, but skip is ", skip,
          " and points is ", t.size(0));
  if (!has_data(t)) return t;

  const Backend backend(t.device());
  const KeyResolver keys = scramble ? KeyResolver(key, generator, t, backend) : KeyResolver();
  if (t.numel() == 0) return t;
  const void* directions =
      backend.get_device_table(&get_sobol_directions(), sizeof(SobolParams::Directions));
  backend.fill_sobol({static_cast<const SobolParams::Directions*>(directions),
                      static_cast<int>(t.size(1)), static_cast<uint32_t>(skip),
                      static_cast<uint32_t>(t.size(0)), scramble, normal, keys.get_source(), dtype,
                      t.mutable_data_ptr(), t.stride(0), t.stride(1)});
  return t;
}

}  // namespace gpurand::ops
