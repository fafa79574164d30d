#include "launch/bounded_log.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace gradgate {
namespace {

constexpr std::size_t whole_bytes = std::size_t{32} << 20;
constexpr std::size_t sifted_bytes = std::size_t{128} << 20;
constexpr std::size_t tail_bytes = std::size_t{32} << 10;
constexpr std::size_t sifted_line_bytes = 4096;

}  // namespace

BoundedLog::BoundedLog(const fs::path& path, LogOptions options)
    : path_(path),
      file_(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)),
      options_(std::move(options)) {
  if (!file_) problem_ = fmt::format("cannot write {}: {}", path_.string(), std::generic_category().message(errno));
}

void BoundedLog::append(std::string_view bytes) {
  written_ += bytes.size();
  while (problem_.empty() && !bytes.empty()) {
    const auto count = ::write(file_.get(), bytes.data(), bytes.size());
    if (count >= 0) bytes.remove_prefix(static_cast<std::size_t>(count));
    if (count < 0 && errno != EINTR)
      problem_ = fmt::format("cannot write {}: {}", path_.string(), std::generic_category().message(errno));
  }
}

void BoundedLog::sift(std::string_view line) {
  if (written_ < sifted_bytes && sieve_->keeps(line)) return append(line);
  tail_ += line;
  if (tail_.size() > 2 * tail_bytes) tail_.erase(0, tail_.find('\n', tail_.size() - tail_bytes) + 1);
}

void BoundedLog::write(std::string_view bytes) {
  if (!sieve_) {
    // The cut falls at the end of a line, unless that never comes.
    const auto line_end = written_ >= whole_bytes ? bytes.find('\n') : std::string_view::npos;
    if (line_end == std::string_view::npos && written_ < whole_bytes + (1U << 20U)) return append(bytes);
    append(bytes.substr(0, line_end));
    append("\n[gradgate: over 32 MiB of output; from here on only lines with metrics are kept, and the end]\n");
    bytes.remove_prefix(std::min(line_end, bytes.size()));
    sieve_.emplace(options_);
  }
  while (!bytes.empty()) {
    const std::size_t length = std::min(bytes.find('\n'), bytes.size() - 1) + 1;
    line_ += bytes.substr(0, length);
    bytes.remove_prefix(length);
    if (line_.size() > sifted_line_bytes) line_.erase(0, line_.size() - sifted_line_bytes);
    if (!line_.ends_with('\n')) break;
    sift(line_);
    line_.clear();
  }
}

void BoundedLog::finish() {
  append(tail_);
  append(line_);
}

}  // namespace gradgate
