#include "logs/console_line.hpp"

#include <algorithm>
#include <array>

#include "common/text.hpp"
#include "logs/number.hpp"
#include "logs/readers.hpp"

namespace gradgate::logs {
namespace {

constexpr auto word_letters = [] {
  std::array<bool, 256> table{};
  for (std::size_t i = 0; i < 128; ++i) {
    const auto letter = static_cast<char>(i);
    table[i] =
        is_letter(letter) || is_digit(letter) || std::string_view("_/-.+#@").find(letter) != std::string_view::npos;
  }
  return table;
}();

bool in_console_word(char letter) { return word_letters[static_cast<unsigned char>(letter)]; }

bool starts_like_number(std::string_view word) {
  if (word[0] == '-' || word[0] == '+' || word[0] == '.' || word[0] == '#') word.remove_prefix(1);
  if (word.starts_with('.')) word.remove_prefix(1);
  if (word.empty()) return false;
  if (is_digit(word[0])) return true;
  const int first = word[0] | 0x20;
  return (first == 'n' || first == 'i') && (word.size() == 3 || word.size() == 8) && parse_number(word);
}

/// Whether `gap` may stand between a label and its value.
bool joins_label(std::string_view gap, bool in_table) {
  return gap.find_first_not_of(in_table ? " :='\"[(\t|│" : " :='\"[(\t") == std::string_view::npos;
}

}  // namespace

std::string_view without_escapes(std::string_view line, std::string& scratch) {
  if (line.find('\x1B') == std::string_view::npos) return line;
  scratch.clear();
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (line[at] != '\x1B') {
      scratch += line[at];
      continue;
    }
    ++at;
    if (at < line.size() && line[at] == '[') {
      ++at;
      while (at < line.size() && (line[at] < '@' || line[at] > '~')) ++at;
    } else if (at < line.size() && line[at] == ']') {
      at = std::min(line.find_first_of("\a\\", at), line.size());
    } else if (at < line.size() && line[at] == '(') {
      ++at;
    }
  }
  return scratch;
}

std::string_view without_bars(std::string_view line, std::string& scratch, std::vector<double>& totals) {
  if (line.find("%|") == std::string_view::npos) return line;
  scratch.clear();
  for (auto start = line.find("%|"); start != std::string_view::npos; start = line.find("%|")) {
    const auto counts_end = line.find(" [", start);
    const auto end = line.find(']', counts_end);
    if (end == std::string_view::npos) return scratch.append(line.substr(0, start));
    const auto counts = line.substr(start, counts_end - start);
    const auto total = parse_number(counts.substr(counts.rfind('/') + 1));
    if (total && totals.size() < 16 && std::ranges::count(totals, total->value) == 0) totals.push_back(total->value);
    while (start > 0 && is_digit(line[start - 1])) --start;
    scratch.append(line.substr(0, start)).append("|");
    line.remove_prefix(end + 1);
  }
  return scratch.append(line);
}

void find_labelled(std::string_view line, std::vector<Labelled>& found) {
  found.clear();
  // A row of a name and its value, as Lightning prints the results of a test.
  const bool in_table = line.starts_with("│") || (line.starts_with('|') && std::ranges::count(line, '|') == 3);
  std::string_view qualifier;
  std::string_view label;
  for (std::size_t at = 0, last_end = 0; at < line.size(); last_end = at) {
    while (at < line.size() && !in_console_word(line[at])) ++at;
    const std::size_t start = at;
    while (at < line.size() && in_console_word(line[at])) ++at;
    if (start == at) return;
    auto word = line.substr(start, at - start);
    const auto gap = line.substr(last_end, start - last_end);

    if (!starts_like_number(word)) {
      // `loss: tensor(1.5)` and `np.float64(1.5)` keep their label.
      if (at < line.size() && line[at] == '(' && (word == "tensor" || word.starts_with("np.float"))) continue;
      if (word == "is" && gap == " ") continue;
      qualifier = gap == " " && !label.empty() && is_letter(label[0]) ? label : std::string_view();
      label = word;
      continue;
    }
    // Two ranks' lines may run together, as in `loss 1.5step 2`.
    for (const std::string_view next : {"step", "Step", "iter", "rank", "epoch"}) {
      if (!is_digit(word.back()) && word.ends_with(next)) at -= next.size();
    }
    // A comma between digits belongs to the number, as its decimal mark or between thousands.
    while (at + 1 < line.size() && line[at] == ',' && is_digit(line[at + 1]) && std::ranges::all_of(word, is_digit)) {
      const std::size_t group = ++at;
      while (at < line.size() && in_console_word(line[at])) ++at;
      word = line.substr(group, at - group);
    }
    if (!label.empty() && joins_label(gap, in_table)) {
      const auto value = line.substr(start, at - start);
      found.push_back({qualifier, label, value.substr(value[0] == '#' ? 1 : 0), gap.ends_with('\'')});
    }
    qualifier = label = {};
  }
}

}  // namespace gradgate::logs
