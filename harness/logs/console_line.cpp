#include "logs/console_line.hpp"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/replace.hpp>
#include <utility>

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
  return gap.find_first_not_of(in_table ? " :：='\"[(\t|│" : " :：='\"[(\t") == std::string_view::npos;
}

/// `loss: tensor(1.5)` and `avg loss so far is 1.5` keep their label.
bool is_filler(std::string_view word, std::string_view gap, std::string_view rest) {
  if (!rest.starts_with('(')) return gap == " " && (word == "is" || word == "so" || word == "far");
  return word == "tensor" || word == "tf.Tensor" || word == "array" || word.ends_with("Array") ||
         word.starts_with("np.float");
}

/// How many bars on each side make the word a norm, as in `|g|` and `||grad||`.
std::size_t norm_bars(std::string_view word, std::string_view gap, std::string_view rest) {
  if (!gap.ends_with('|') || !rest.starts_with('|') || (word != "g" && !word.starts_with("grad"))) return 0;
  return gap.ends_with("||") && rest.starts_with("||") ? 2 : 1;
}

/// Whether the value comes after the step, as in `loss at step 5: 1.5` and `loss (one batch) after epoch 2: 1.5`.
bool defers_value(std::string_view word, std::string_view rest) {
  if (!word.ends_with("loss") && !word.ends_with("Loss") && word != "norm") return false;
  if (rest.starts_with(" (")) rest.remove_prefix(std::min(rest.find(')'), rest.size() - 1) + 1);
  return rest.starts_with(" at ") || rest.starts_with(" after ");
}

/// Whether `label:value` is a file or a function with its line, as warnings and loggers print them. `before` and `rest`
/// are what stands around the two.
bool is_source_line(std::string_view before, std::string_view label, std::string_view value, std::string_view rest) {
  constexpr std::array sources{".py", ".pyx", ".ipynb", ".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".hpp", ".rs", ".sh"};
  if (!std::ranges::all_of(value, is_digit)) return false;
  return std::ranges::any_of(sources, [&](const char* ending) { return label.ends_with(ending); }) ||
         (before.ends_with(':') && rest.starts_with(" - "));
}

/// Whether this is what follows the place of a Python warning. Its message is about the code, and holds no result.
bool is_warning(std::string_view rest) {
  const auto end = rest.find(": ", 2);
  return rest.starts_with(": ") && end != std::string_view::npos && rest.substr(0, end).ends_with("Warning");
}

/// Whether this is the start of a warning or an error of PyTorch's native code, as in `[W1231 10:54:07`.
bool opens_native_warning(std::string_view word, std::string_view gap) {
  return gap.ends_with('[') && word.size() == 5 && (word[0] == 'W' || word[0] == 'E') &&
         std::ranges::all_of(word.substr(1), is_digit);
}

/// Where the number ends, whose first word is `word` and ends at `at`.
std::size_t end_of_number(std::string_view line, std::string_view word, std::size_t at) {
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
  return at;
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

std::string_view with_plain_spaces(std::string_view line, std::string& scratch) {
  if (!contains(line, "\u00A0")) return line;
  scratch = line;
  boost::replace_all(scratch, "\u00A0", " ");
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
  Labelled next;
  Labelled deferred;
  for (std::size_t at = 0, last_end = 0; at < line.size(); last_end = at) {
    while (at < line.size() && !in_console_word(line[at])) ++at;
    const std::size_t start = at;
    while (at < line.size() && in_console_word(line[at])) ++at;
    if (start == at) return;
    const auto word = line.substr(start, at - start);
    const auto gap = line.substr(last_end, start - last_end);

    if (!starts_like_number(word)) {
      if (opens_native_warning(word, gap) && contains(line, ".cpp:")) return;
      const auto rest = line.substr(at);
      if (is_filler(word, gap, rest)) continue;
      const std::size_t bars = norm_bars(word, gap, rest);
      next.qualifier = gap == " " && !next.label.empty() && is_letter(next.label[0]) ? next.label : std::string_view();
      next.label = line.substr(start - bars, word.size() + 2 * bars);
      at += bars;
      if (defers_value(word, rest)) deferred = next;
      continue;
    }
    at = end_of_number(line, word, at);
    if (gap.ends_with(':') && is_warning(line.substr(at))) return;
    if (gap == ":" && !next.label.empty() &&
        is_source_line(line.substr(0, next.label.data() - line.data()), next.label, word, line.substr(at))) {
      next = {};
      continue;
    }
    if (next.label.empty() && !found.empty()) next = std::exchange(deferred, {});
    if (!next.label.empty() && joins_label(gap, in_table)) {
      const auto value = line.substr(start, at - start);
      found.push_back({next.qualifier, next.label, value.substr(value[0] == '#' ? 1 : 0), gap.ends_with('\'')});
    }
    next = {};
  }
}

std::size_t find_nan(std::string_view line, std::size_t from) {
  const auto find = [&](std::size_t start) { return std::min(line.find("nan", start), line.find("NaN", start)); };
  for (auto at = find(from); at != std::string_view::npos; at = find(at + 1)) {
    const bool starts = at == 0 || line[at - 1] == '-' || !in_console_word(line[at - 1]);
    const bool ends = at + 3 == line.size() || line[at + 3] == '.' || !in_console_word(line[at + 3]);
    if (starts && ends) return at;
  }
  return std::string_view::npos;
}

}  // namespace gradgate::logs
