// Argument validation on the host. A failure throws std::invalid_argument, which is a ValueError in
// Python.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string_view>

namespace gpurand {

// Represents every int64 and uint64 value, and their exclusive upper bounds.
using Integer = __int128;

inline std::ostream& operator<<(std::ostream& out, Integer n) {
  if (n < 0) return out << '-' << -n;
  if (n >= 10) out << n / 10;
  return out << static_cast<int>(n % 10);
}

inline constexpr std::string_view kErrorPrefix = "gpurand: ";

// The message is kErrorPrefix followed by `arguments`, each formatted by operator<<.
template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void throw_invalid_argument(const Arguments&... arguments) {
  std::ostringstream message;
  message.precision(15);
  message << kErrorPrefix;
  (message << ... << arguments);
  throw std::invalid_argument(message.str());
}

// Calls throw_invalid_argument(arguments...) if `condition` is false.
template <class... Arguments>
void require(bool condition, const Arguments&... arguments) {
  if (!condition) throw_invalid_argument(arguments...);
}

}  // namespace gpurand
