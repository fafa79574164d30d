#pragma once

#include <cstddef>
#include <istream>
#include <optional>
#include <string>
#include <string_view>

namespace gradgate::logs {

/// A file's text in UTF-8, a block at a time, so that memory does not grow with its size. Only a file in UTF-16 is
/// held whole.
class TextSource {
 public:
  /// A lenient source refuses nothing: it passes over long lines and takes any byte.
  TextSource(std::istream& stream, std::string name, bool lenient = false);

  /// What is read and not yet taken: at first, enough to tell the format. Empty at the end.
  std::string_view pending() {
    if (position_ == buffer_.size()) refill();
    return {buffer_.data() + position_, buffer_.size() - position_};
  }
  void take(std::size_t bytes) { position_ += bytes; }
  void count_line() { ++line_; }

  /// The next line, valid until the next call. LF, CRLF and a lone CR, as progress bars print, all end one.
  std::optional<std::string_view> next_line();
  /// Whether the last line had its line end.
  [[nodiscard]] bool line_ended() const { return line_ended_; }
  /// Whether only white space is left. It takes that space.
  bool only_space_left();

  [[nodiscard]] bool lenient() const { return lenient_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] std::size_t line() const { return line_; }
  /// Throws InputError with the file and the line.
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  bool refill();
  std::string read_block();

  std::istream& stream_;
  std::string name_;
  bool lenient_;
  std::string buffer_;
  std::size_t position_ = 0;
  std::size_t bytes_read_ = 0;
  std::size_t line_ = 1;
  bool line_ended_ = true;
  bool has_return_ = false;  ///< The buffer holds a CR. Most hold none, and are searched faster.
  bool counts_returns_ = false;
  char last_ending_ = 0;
};

/// Whether a line is a comment, or the fence around text that was copied from Markdown.
bool is_remark(std::string_view line);

/// A piece of a user's file, short and on one line, for a message.
std::string excerpt(std::string_view text);

}  // namespace gradgate::logs
