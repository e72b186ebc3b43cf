// A hook through which Ctrl-C interrupts a long computation on the host.
#pragma once

#include <cstdint>

namespace gpurand {

// The number of values that a thread generates between two polls, which takes 10 ms to 1 s.
inline constexpr int64_t kValuesPerPoll = 1 << 24;

// Throws if the user has interrupted the program. It may run Python's signal handlers, so the
// caller must hold no lock.
inline void (*poll_interrupt)() = [] {};

}  // namespace gpurand
