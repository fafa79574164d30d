#include "fuzz.hpp"

gradgate::Log gradgate::fuzz::read(const std::string& bytes) {
  std::istringstream stream(bytes);
  logs::TextSource source(stream, "input", true);
  return logs::read_console_lines(source, {});
}
