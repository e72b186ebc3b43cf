// Registers the overrides of ATen's random ops. They stay registered for the life of the process
// and test the state in override_state.h at each call, so enabling or disabling them never changes
// the dispatcher while other threads use it.
#pragma once

#include <string>
#include <vector>

namespace gpurand::ops {

// Overrides the random ops that have device kernels. Only the first call has an effect.
void install_device_overrides();

// Overrides the composite layers that would select a fused kernel with its own random stream. Only
// the first call has an effect.
void install_layer_overrides();

// The ops that portable mode computes with gpurand's kernels, and those for which it raises an
// error if they would consume RNG state, as "aten::name.overload".
std::vector<std::string> list_portable_ops();
std::vector<std::string> list_unsupported_ops();

}  // namespace gpurand::ops
