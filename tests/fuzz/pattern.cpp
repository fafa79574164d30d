#include "fuzz.hpp"

/// The first line is the pattern.
gradgate::Log gradgate::fuzz::read(const std::string& bytes) {
  const auto end = std::min(bytes.find('\n'), bytes.size());
  std::istringstream stream(bytes.substr(end));
  logs::TextSource source(stream, "input", true);
  return logs::read_matching_lines(source, {.pattern = bytes.substr(0, end)});
}
