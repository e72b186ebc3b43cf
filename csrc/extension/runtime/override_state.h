// The state that use_portable() and accelerate() set.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "common/parameter_checks.h"

namespace gpurand::ops {

// Portable mode's state. A recomputation must restore it in addition to the generators.
struct alignas(8) PortableState {
  int32_t rank = 0;
  int32_t world_size = 0;  // 0 while portable mode is off

  bool is_enabled() const { return world_size > 0; }
  // Whether use_portable(part=(rank, world_size)) shards the batch dimension.
  bool is_batch_sharded() const { return world_size > 1; }
};

inline std::atomic<PortableState> process_portable_state;
inline std::atomic<bool> is_acceleration_enabled;

// Replaces the process's state on a thread that runs a recomputation or a compiler.
inline thread_local std::optional<PortableState> thread_portable_state;

// While true, ATen's ops run their original kernels on this thread.
inline thread_local bool thread_bypasses_overrides = false;

// kAten while an override of an ATen op calls gpurand's op, which a tensor subclass may intercept.
inline thread_local ParameterRange thread_parameter_range = ParameterRange::kDocumented;

inline PortableState get_portable_state() {
  if (thread_bypasses_overrides) return {};
  return thread_portable_state ? *thread_portable_state : process_portable_state.load();
}

// Assigns a value to a variable, and restores the previous value when it is destroyed.
template <class T>
class ScopedAssignment {
 public:
  ScopedAssignment(T& variable, std::type_identity_t<T> value)
      : variable_(variable), previous_value_(std::exchange(variable, value)) {}
  ScopedAssignment(const ScopedAssignment&) = delete;
  ScopedAssignment& operator=(const ScopedAssignment&) = delete;
  ~ScopedAssignment() { variable_ = previous_value_; }

 private:
  T& variable_;
  T previous_value_;
};

}  // namespace gpurand::ops
