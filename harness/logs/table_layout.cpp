#include "logs/table_layout.hpp"

#include <algorithm>
#include <array>

#include "common/text.hpp"
#include "logs/names.hpp"
#include "logs/number.hpp"

namespace gradgate::logs {
namespace {

constexpr std::size_t most_title_lines = 50;
constexpr std::array<char, 5> delimiters{'\t', ';', ',', '|', ' '};

std::vector<std::string_view> first_lines(std::string_view head) {
  std::vector<std::string_view> lines;
  while (!head.empty() && lines.size() < 2 * most_title_lines) {
    const std::size_t end = std::min(head.find_first_of("\r\n"), head.size());
    lines.push_back(head.substr(0, end));
    head.remove_prefix(std::min(end + (head.substr(end).starts_with("\r\n") ? 2 : 1), head.size()));
  }
  return lines;
}

bool is_numeric_cell(std::string_view cell) { return parse_number(cell) || parse_comma_number(cell); }

/// `00:10`, as in fastai's column of times.
bool is_clock_cell(std::string_view cell) {
  return contains(cell, ":") && cell.find_first_not_of("0123456789:") == std::string_view::npos;
}

bool has_content(std::string_view line) {
  return line.find_first_not_of(" \t,;|\"-:") != std::string_view::npos && !trim(line).starts_with('#');
}

std::optional<TableLayout> layout_without_header(std::string_view line) {
  std::vector<std::string_view> cells;
  for (const char delimiter : {' ', ';', ','}) {
    split_cells(line, delimiter, cells);
    // MLflow: milliseconds since 1970, value, step, and perhaps a data set's name and digest.
    if (delimiter == ' ' && (cells.size() == 3 || cells.size() == 5) && cells[0].size() >= 12 &&
        std::ranges::all_of(cells[0], is_digit) && is_numeric_cell(cells[1]) && is_numeric_cell(cells[2])) {
      TableLayout layout{"MLflow", ' ', 0, {"timestamp", "value", "step"}};
      layout.names.resize(cells.size());
      return layout;
    }
    if (cells.size() == 2 && !cells[0].empty() && std::ranges::all_of(cells[0], is_digit) &&
        is_numeric_cell(cells[1])) {
      return TableLayout{delimiter == ' ' ? "torchtitan losses" : "CSV", delimiter, 0, {"step", "loss"}};
    }
  }
  return std::nullopt;
}

bool starts_like_row(std::string_view line, const TableLayout& layout) {
  std::vector<std::string_view> cells;
  split_cells(line, layout.delimiter, cells);
  return !cells.empty() && cells.size() <= layout.names.size() + 1 && std::ranges::any_of(cells, is_numeric_cell) &&
         is_digit(trim(line)[0]);
}

/// How well a line serves as the header of the `rows` below it: 0 if not at all.
int header_score(const std::vector<std::string_view>& names, std::string_view row, char delimiter, bool first,
                 const LogOptions& options) {
  if (std::ranges::any_of(names, is_numeric_cell)) return 0;
  int steps = 0;
  int metrics = 0;
  for (const auto name : names) {
    const Meaning meaning = meaning_of(name, options);
    steps += meaning.role == Role::step ? 1 : 0;
    metrics += meaning.role == Role::metric && (meaning.rank < Meaning::guessed || steps > 0) ? 1 : 0;
  }
  std::vector<std::string_view> cells;
  split_cells(row, delimiter, cells);
  if (row.empty()) return steps > 0 && metrics > 0 && delimiter != ' ' ? 1 : 0;
  const auto numbers = static_cast<std::size_t>(std::ranges::count_if(cells, is_numeric_cell));
  const auto clocks = static_cast<std::size_t>(std::ranges::count_if(cells, is_clock_cell));
  if (numbers == 0) return 0;
  // Any sentence splits at its spaces, so that takes more proof.
  if (delimiter == ' ' || names.size() == 1) {
    const bool fits = numbers + clocks == names.size() && names.size() == cells.size();
    return delimiter == ' ' && fits && metrics > 0 ? 1 + steps : 0;
  }
  if (steps + metrics == 0) return first && cells.size() == names.size() && numbers >= 2 ? 1 : 0;
  return 1 + steps + metrics;
}

}  // namespace

bool split_cells(std::string_view row, char delimiter, std::vector<std::string_view>& cells) {
  const auto blank = [&](char letter) { return letter == ' ' || (letter == '\t' && delimiter != '\t'); };
  const auto parts = [&](char letter) { return letter == delimiter || (delimiter == ' ' && letter == '\t'); };
  cells.clear();
  for (std::size_t at = 0; at <= row.size(); ++at) {
    while (at < row.size() && blank(row[at])) ++at;
    if (delimiter == ' ' && at == row.size()) break;
    const std::size_t start = at;
    std::size_t closing = 0;
    if (at < row.size() && row[at] == '"') {
      do {
        closing = row.find('"', at + 1);
        if (closing == std::string_view::npos) return false;
        at = closing + 1;
      } while (at < row.size() && row[at] == '"');
    }
    while (at < row.size() && !parts(row[at])) ++at;
    std::size_t end = at;
    while (end > start && blank(row[end - 1])) --end;
    const bool quoted = closing > 0 && closing + 1 == end;
    cells.push_back(quoted ? trim(row.substr(start + 1, end - start - 2)) : row.substr(start, end - start));
  }
  return true;
}

std::optional<TableLayout> find_table_layout(std::string_view head, const LogOptions& options) {
  const auto lines = first_lines(head);
  std::size_t titles = 0;
  for (std::size_t i = 0; i < std::min(lines.size(), most_title_lines); ++i) {
    const auto below = std::find_if(lines.begin() + static_cast<std::ptrdiff_t>(i) + 1, lines.end(), has_content);
    const std::string_view row = below == lines.end() ? "" : *below;
    std::string_view line = lines[i];
    if (has_content(line) && titles <= 3) {
      auto layout = layout_without_header(line);
      if (layout && (titles == 0 || layout_without_header(row))) {
        // A line above that starts like a row is a damaged row, not a title.
        while (i > 0 && starts_like_row(lines[i - 1], *layout)) --i;
        layout->lines_before = i;
        return layout;
      }
    }
    if (line.starts_with('#')) line.remove_prefix(1);

    TableLayout best;
    int best_score = 0;
    std::vector<std::string_view> names;
    for (const char delimiter : delimiters) {
      if (!split_cells(line, delimiter, names) || names.empty()) continue;
      const int score = header_score(names, row, delimiter, i == 0, options);
      if (score <= best_score) continue;
      best_score = score;
      best = {delimiter == '\t' ? "TSV" : "CSV", delimiter, i + 1, {names.begin(), names.end()}};
    }
    if (best_score > 0) return best;
    titles += has_content(lines[i]) ? 1 : 0;
  }
  return std::nullopt;
}

}  // namespace gradgate::logs
