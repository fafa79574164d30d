#include "reports/escape.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/nowide/utf/utf.hpp>
#include <cctype>
#include <initializer_list>

#include "common/text.hpp"

namespace gradgate {
namespace {

namespace utf = boost::nowide::utf;

bool continues_character(char byte) { return utf::utf_traits<char>::is_trail(byte); }

struct Character {
  char32_t code = 0;
  std::size_t bytes = 0;  ///< 0 where the text is not UTF-8.
};

Character first_character(std::string_view text) {
  const auto* end = text.begin();
  const char32_t code = utf::utf_traits<char>::decode(end, text.end());
  if (!utf::is_valid_codepoint(code)) return {};
  return {.code = code, .bytes = static_cast<std::size_t>(end - text.begin())};
}

/// Controls, line separators, what reverses the direction of writing, and the two characters that XML forbids.
bool is_hidden(char32_t code) {
  if (code < 0x20) return code != '\n' && code != '\t';
  return (code >= 0x7f && code <= 0x9f) || (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ||
         code == 0xfffe || code == 0xffff;
}

std::string with_replaced(std::string_view text, std::initializer_list<std::pair<char, const char*>> replacements) {
  std::string result;
  result.reserve(text.size());
  for (const char letter : text) {
    const auto* found = std::ranges::find(replacements, letter, &std::pair<char, const char*>::first);
    if (found == replacements.end()) {
      result += letter;
    } else {
      result += found->second;
    }
  }
  return result;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  bool line_is_blank = true;  // Counts all that is not ASCII as blank, since the runner trims Unicode's spaces too.
  while (!text.empty()) {
    if (text.starts_with("\r\n")) text.remove_prefix(1);
    const auto [code, bytes] = first_character(text);
    if ((line_is_blank && text.starts_with("::")) || (code == '[' && result.ends_with("##"))) result += '\\';
    if (bytes == 0) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
    } else if (!is_hidden(code)) {
      result += text.substr(0, bytes);
    } else if (bytes == 1) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned>(code));
    } else {
      result += fmt::format("\\u{:04x}", static_cast<unsigned>(code));
    }
    line_is_blank = code == '\n' || (line_is_blank && (code <= ' ' || code > '~'));
    text.remove_prefix(std::max<std::size_t>(bytes, 1));
  }
  return result;
}

std::string printable_line(std::string_view text) {
  return printable(with_replaced(text, {{'\n', "\\n"}, {'\t', "\\t"}}));
}

std::string xml_text(std::string_view text) {
  return with_replaced(printable(text), {{'&', "&amp;"}, {'<', "&lt;"}, {'>', "&gt;"}, {'"', "&quot;"}});
}

std::string markdown_text(std::string_view text) {
  const std::string line = printable_line(trim(text));
  const auto in_word = [&](std::size_t at) {
    return at < line.size() && std::isalnum(static_cast<unsigned char>(line[at])) != 0;
  };
  const auto first_sign = line.find_first_not_of("0123456789");
  std::string result;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char letter = line[at];
    const bool markup = contains("\\`*[]<>&|~#$@", {&letter, 1});
    const bool emphasis = letter == '_' && !(in_word(at - 1) && in_word(at + 1));
    const bool link = (letter == ':' && line[at + 1] == '/') || (letter == '.' && result.ends_with("www"));
    const bool list = at == first_sign && contains("-+.)=", {&letter, 1}) && !in_word(at + 1);
    if (markup || emphasis || link || list) result += '\\';
    result += letter;
  }
  return result;
}

std::string markdown_block(std::string_view text, std::string_view language) {
  std::string fence = "```";
  while (contains(text, fence)) fence += '`';
  return fmt::format("{0}{1}\n{2}{3}{0}\n", fence, language, printable(text), text.ends_with('\n') ? "" : "\n");
}

std::string workflow_message(std::string_view text) {
  return with_replaced(printable(text), {{'%', "%25"}, {'\n', "%0A"}});
}

std::string workflow_property(std::string_view text) {
  return with_replaced(workflow_message(text), {{':', "%3A"}, {',', "%2C"}});
}

std::size_t text_width(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::ranges::count_if(text, continues_character));
}

std::string clipped(std::string_view text, std::size_t width) {
  if (text_width(text) <= width) return std::string(text);
  std::size_t end = 0;
  for (std::size_t kept = 0; kept + 3 < width; ++kept) {
    ++end;
    while (continues_character(text[end])) ++end;
  }
  return std::string(text.substr(0, end)) + "...";
}

}  // namespace gradgate
