#include "../support/event_file.hpp"
#include "fuzz.hpp"

/// The input is an event file whose checksums are made right first, or no mutation would get past them.
gradgate::Log gradgate::fuzz::read(const std::string& bytes) {
  std::string records;
  for (std::size_t at = 0; at + 12 < bytes.size();) {
    const std::size_t length = static_cast<unsigned char>(bytes[at]) + 256 * static_cast<unsigned char>(bytes[at + 1]);
    records += testing::event_record(bytes.substr(at + 12, length));
    at += length + 16;
  }
  std::istringstream stream(records);
  const LogOptions options;
  logs::Collector collector(options, "input");
  logs::read_events(stream, "input", collector);
  return collector.finish();
}
