#include <bit>
#include <boost/crc.hpp>

#include "fuzz.hpp"

namespace {

template <typename Value>
std::string raw(Value value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string with_checksum(const std::string& bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return bytes + raw(std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xA282EAD8U);
}

}  // namespace

/// The input is an event file whose checksums are made right first, or no mutation would get past them.
gradgate::Log gradgate::fuzz::read(const std::string& bytes) {
  std::string records;
  for (std::size_t at = 0; at + 12 < bytes.size();) {
    const std::size_t length = static_cast<unsigned char>(bytes[at]) + 256 * static_cast<unsigned char>(bytes[at + 1]);
    const std::string event = bytes.substr(at + 12, length);
    records += with_checksum(raw<std::uint64_t>(event.size())) + with_checksum(event);
    at += length + 16;
  }
  std::istringstream stream(records);
  const LogOptions options;
  logs::Collector collector(options, "input");
  logs::read_events(stream, "input", collector);
  return collector.finish();
}
