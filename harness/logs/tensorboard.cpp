#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <boost/crc.hpp>
#include <boost/endian/conversion.hpp>
#include <cmath>

#include "common/error.hpp"
#include "logs/log_limits.hpp"
#include "logs/protobuf.hpp"
#include "logs/readers.hpp"

/// An event file is a row of records: length, its checksum, an `Event` protocol buffer, and that one's checksum.
namespace gradgate::logs {
namespace {

constexpr std::size_t record_header_bytes = 12;

template <typename Value>
Value little_endian(const char* bytes) {
  return boost::endian::endian_load<Value, sizeof(Value), boost::endian::order::little>(
      reinterpret_cast<const unsigned char*>(bytes));
}

bool checksum_holds(std::string_view bytes, const char* stored) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc32c;
  crc32c.process_bytes(bytes.data(), bytes.size());
  return std::rotr(static_cast<std::uint32_t>(crc32c.checksum()), 15) + 0xA282EAD8U ==
         little_endian<std::uint32_t>(stored);
}

Number single_number(float value, const Column& column) {
  // Finding the shortest decimal is the slowest part of reading, and is needed only until the series shows no rounding.
  if (!column.wanted() || column.digits.full_single()) return {.value = value, .single = true};
  return stored_number(value);
}

float from_half(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  float size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? HUGE_VALF : NAN;
  return (bits & 0x8000) != 0 ? -size : size;
}

/// The value of a `TensorProto` that holds one number.
std::optional<Number> tensor_scalar(std::string_view tensor, const Column& column) {
  enum Type : std::uint8_t { fp32 = 1, fp64 = 2, int32 = 3, int64 = 9, bf16 = 14, fp16 = 19 };
  std::uint64_t type = 0;
  std::string_view raw;
  std::optional<std::uint64_t> integer;
  for_each_field(tensor, [&](const WireField& field) {
    if (field.number == 1) type = field.integer;
    if (field.number >= 4 && field.number <= 6) raw = field.bytes;        // tensor_content, float_val, double_val
    if (field.number == 7 || field.number == 10 || field.number == 13) {  // int_val, int64_val, half_val
      integer = field.integer;
      for_each_field(field.bytes, [&](const WireField& item) { integer = item.integer; }, true);
    }
  });
  if (type == fp32 && raw.size() == 4) return single_number(little_endian<float>(&raw.front()), column);
  if (type == fp64 && raw.size() == 8) return stored_number(little_endian<double>(&raw.front()));
  if (type == int32 && raw.size() == 4) integer = little_endian<std::int32_t>(&raw.front());
  if (type == int64 && raw.size() == 8) integer = little_endian<std::int64_t>(&raw.front());
  if ((type == fp16 || type == bf16) && raw.size() == 2) integer = little_endian<std::uint16_t>(&raw.front());
  if (!integer) return std::nullopt;
  if (type == fp16) return stored_number(from_half(static_cast<std::uint16_t>(*integer)));
  if (type == bf16) return stored_number(std::bit_cast<float>(static_cast<std::uint32_t>(*integer) << 16));
  if (type == int32 || type == int64) return stored_number(static_cast<double>(static_cast<std::int64_t>(*integer)));
  return std::nullopt;
}

void read_summary_value(std::string_view value, std::int64_t step, Collector& collector) {
  std::string_view tag;
  std::string_view simple;
  std::string_view tensor;
  for_each_field(value, [&](const WireField& field) {
    if (field.number == 1) tag = field.bytes;
    if (field.number == 2) simple = field.bytes;
    if (field.number == 8) tensor = field.bytes;
  });
  Column& column = collector.column(tag);
  const auto number =
      simple.size() == 4 ? single_number(little_endian<float>(&simple.front()), column) : tensor_scalar(tensor, column);
  // Hyperparameter summaries come at step -1.
  if (number && step >= 0 && step <= limit::step) collector.add(column, step, *number);
}

void read_event(std::string_view event, Collector& collector) {
  std::int64_t step = 0;  // Step 0 is not on the wire.
  std::string_view summary;
  for_each_field(event, [&](const WireField& field) {
    if (field.number == 2) step = static_cast<std::int64_t>(field.integer);
    if (field.number == 5) summary = field.bytes;
  });
  for_each_field(summary, [&](const WireField& field) {
    if (field.number == 1) read_summary_value(field.bytes, step, collector);
  });
}

}  // namespace

bool looks_like_events(std::string_view head) {
  if (head.size() >= record_header_bytes && checksum_holds(head.substr(0, 8), head.data() + 8)) return true;
  return head.size() > 23 && head.substr(23).starts_with("brain.Event:");  // Its first header is damaged.
}

void read_events(std::istream& stream, const std::string& name, Collector& collector) {
  collector.log.format = "TensorBoard";
  std::array<char, record_header_bytes> header{};
  std::string record;
  for (std::size_t offset = 0;; offset += header.size() + record.size()) {
    const auto fail = [&](std::string_view problem) {
      throw InputError(fmt::format("{}, byte {}: {}", name, offset, problem));
    };
    const auto fill = [&](char* bytes, std::size_t count) {
      return static_cast<std::size_t>(stream.rdbuf()->sgetn(bytes, static_cast<std::streamsize>(count)));
    };
    const auto cut_off = [&] {
      collector.cut_off(fmt::format("byte {} of {}", offset, fs::path(name).filename().string()));
    };

    const std::size_t got = fill(header.data(), header.size());
    if (got == 0) return;
    if (got < header.size()) return cut_off();
    if (!checksum_holds({header.data(), 8}, header.data() + 8))
      fail("the record is damaged: its length fails its checksum");
    const auto length = little_endian<std::uint64_t>(header.data());
    if (length > limit::record_bytes)
      fail(fmt::format("the record is over the limit of {} MiB", limit::record_bytes >> 20));
    if (offset > limit::file_bytes) fail(fmt::format("the log is over the limit of {} GiB", limit::file_bytes >> 30));
    record.resize(length + 4);
    if (fill(record.data(), record.size()) < record.size()) return cut_off();
    const std::string_view event(record.data(), length);
    if (!checksum_holds(event, record.data() + length)) fail("the record is damaged: it fails its checksum");
    try {
      read_event(event, collector);
    } catch (const BadMessage&) {
      fail("the record is not a TensorBoard event");
    }
  }
}

}  // namespace gradgate::logs
