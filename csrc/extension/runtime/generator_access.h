// Access to torch's generators. Only generator_access.cpp depends on their internals.
#pragma once

#include <ATen/core/Generator.h>
#include <c10/util/FunctionRef.h>

#include "common/compat/aten/mt19937.h"
#include "common/key_source.h"

namespace gpurand::ops {

at::Generator get_generator_or_default(const std::optional<at::Generator>& generator,
                                       at::Device device);

// Returns a new generator for `device`.
at::Generator make_seeded_generator(at::Device device, uint64_t seed);

// Returns a GPU generator's seed and offset, and advances the offset by `increment`. During CUDA
// graph capture, the result points to device memory that each replay reads.
KeySource reserve_philox_state(at::Generator generator, uint64_t increment);

// Returns a key for the portable stream, and advances `generator`, which may be on any device.
KeySource draw_next_key(at::Generator generator);

// Calls `visit` with a CPU generator's MT19937 state, under the generator's lock.
void visit_mt19937_state(at::Generator generator, c10::function_ref<void(Mt19937&)> visit);

// Whether get_state() would return `state`. No dispatch mode sees the comparison.
bool has_generator_state(const at::Generator& generator, const at::Tensor& state);

// The state of a CPU generator in portable mode: its seed, and how many keys it has supplied.
std::pair<uint64_t, uint64_t> get_seed_and_call_count(at::Generator generator);
void set_seed_and_call_count(at::Generator generator, uint64_t seed, uint64_t call_count);

}  // namespace gpurand::ops
