#include "logs/text_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "common/error.hpp"
#include "common/text.hpp"
#include "common/unicode.hpp"
#include "logs/log_limits.hpp"

namespace gradgate::logs {

TextSource::TextSource(std::istream& stream, std::string name, bool lenient)
    : stream_(stream), name_(std::move(name)), lenient_(lenient) {
  buffer_ = read_block();
  if (is_utf16(buffer_)) {
    for (auto block = read_block(); !block.empty(); block = read_block()) buffer_ += block;
  }
  buffer_ = as_utf8(std::move(buffer_));
  has_return_ = contains(buffer_, "\r");
  counts_returns_ = !contains(buffer_, "\n");
}

std::string TextSource::read_block() {
  std::string block(std::size_t{1} << 16, '\0');
  stream_.read(block.data(), static_cast<std::streamsize>(block.size()));
  if (stream_.bad()) fail("the system could not read the file");
  block.resize(static_cast<std::size_t>(stream_.gcount()));
  bytes_read_ += block.size();
  if (bytes_read_ > limit::file_bytes)
    fail(fmt::format("the log is over the limit of {} GiB", limit::file_bytes >> 30));
  return block;
}

bool TextSource::refill() {
  buffer_.erase(0, position_);
  position_ = 0;
  const std::string block = read_block();
  buffer_ += block;
  has_return_ = contains(buffer_, "\r");
  return !block.empty();
}

std::optional<std::string_view> TextSource::next_line() {
  if (last_ending_ == '\r' && pending().starts_with('\n')) {
    take(1);
    last_ending_ = '\n';
  }
  if (pending().empty()) return std::nullopt;
  // A progress bar's returns do not count, so that a place is the line that an editor shows.
  if (last_ending_ == '\n' || (last_ending_ == '\r' && counts_returns_)) ++line_;

  bool too_long = false;
  for (std::size_t searched = 0;;) {
    const std::string_view rest = std::string_view(buffer_).substr(position_);
    const auto ends_line = [](char letter) { return letter == '\n' || letter == '\r'; };
    const std::size_t end =
        has_return_ ? static_cast<std::size_t>(std::ranges::find_if(rest.substr(searched), ends_line) - rest.begin())
                    : std::min(rest.find('\n', searched), rest.size());
    too_long = too_long || end > limit::line_bytes;
    if (too_long && !lenient_) fail(fmt::format("the line is over the limit of {} MiB", limit::line_bytes >> 20));
    line_ended_ = end < rest.size();
    if (!line_ended_) {
      if (too_long) take(end);
      searched = too_long ? 0 : end;
      if (refill()) continue;
    }
    const auto line = too_long ? std::string_view() : std::string_view(buffer_).substr(position_, end);
    last_ending_ = line_ended_ ? buffer_[position_ + end] : '\0';
    position_ = line_ended_ ? position_ + end + 1 : buffer_.size();
    return line;
  }
}

bool TextSource::only_space_left() {
  for (auto rest = pending(); !rest.empty(); rest = pending()) {
    if (!trim(rest).empty()) return false;
    take(rest.size());
  }
  return true;
}

void TextSource::fail(std::string_view problem) const {
  throw InputError(fmt::format("{}, line {}: {}", name_, line_, problem));
}

bool is_remark(std::string_view line) {
  // A spreadsheet's errors, such as #REF!, are damaged cells.
  if (line.starts_with('#'))
    return line.size() < 3 || std::isupper(static_cast<unsigned char>(line[1])) == 0 ||
           std::islower(static_cast<unsigned char>(line[2])) != 0;
  return line.starts_with("//") || line.starts_with("```");
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t longest = 80;
  std::string shown(text.substr(0, longest));
  std::ranges::replace_if(shown, [](unsigned char letter) { return letter < ' ' || letter == 0x7F; }, '?');
  return text.size() > longest ? shown + "..." : shown;
}

}  // namespace gradgate::logs
