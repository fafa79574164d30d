#include "fuzz.hpp"

gradgate::Log gradgate::fuzz::read(const std::string& bytes) {
  std::istringstream stream(bytes);
  logs::TextSource source(stream, "input");
  const LogOptions options;
  logs::Collector collector(options, "input");
  logs::read_table(source, collector, "loss");
  return collector.finish();
}
