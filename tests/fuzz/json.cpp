#include "fuzz.hpp"

gradgate::Log gradgate::fuzz::read(const std::string& bytes) {
  std::istringstream stream(bytes);
  logs::TextSource source(stream, "input");
  const LogOptions options;
  logs::Collector collector(options, "input");
  logs::read_json_log(source, collector);
  return collector.finish();
}
