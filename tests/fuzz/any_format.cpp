#include "fuzz.hpp"

/// Telling the format, the encodings, and whichever reader that leads to.
gradgate::Log gradgate::fuzz::read(const std::string& bytes) {
  std::istringstream stream(bytes);
  return logs::read_log_stream(stream, "input", {});
}
