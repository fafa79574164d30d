#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/text.hpp"
#include "logs/log_limits.hpp"
#include "logs/readers.hpp"
#include "logs/table_layout.hpp"
#include "model/vocabulary.hpp"

namespace gradgate::logs {
namespace {

class TableReader {
 public:
  TableReader(TextSource& source, Collector& collector, TableLayout layout, const std::string& metric_name)
      : source_(source), collector_(collector), layout_(std::move(layout)) {
    collector_.log.format = layout_.format;
    std::set<std::string> seen;
    for (const auto& name : layout_.names) {
      // Two columns of one name stay two, so that they are found ambiguous.
      const bool repeated = !seen.insert(name).second;
      Column& column = collector_.column(name);
      Column& own = repeated ? collector_.column(fmt::format("{} (column {})", name, columns_.size() + 1)) : column;
      if (repeated && own.meaning.rank >= Meaning::usual) {
        own.meaning = column.meaning;
        own.best_rank = column.best_rank;
      }
      const std::string plain = plain_name(name);
      if (plain == "value" && !column.matters()) value_at_ = columns_.size();
      if (plain == "key" || plain == "tag" || plain == "metric" || plain == "name") key_at_ = columns_.size();
      columns_.push_back(&own);
    }
    if (value_at_ && !key_at_) columns_[*value_at_] = &collector_.column(metric_name);
    if (!value_at_) key_at_.reset();
    marks_.resize(columns_.size());
  }

  void read() {
    for (std::size_t i = 0; i < layout_.lines_before; ++i) source_.next_line();
    while (const auto line = source_.next_line()) {
      if (is_remark(*line)) continue;
      std::string problem = split_row(*line);
      if (problem.empty()) problem = parse_cells();
      if (problem.empty()) {
        collector_.add_row(fields_, source_);
        continue;
      }
      const bool last = !source_.line_ended() || (cells_.size() < columns_.size() && source_.only_space_left());
      if (!last) source_.fail(problem);
      collector_.cut_off(fmt::format("line {}", source_.line()));
    }
  }

 private:
  /// These two give what is wrong, or nothing. Whether that is damage or a cut-off end depends on what follows.
  std::string split_row(std::string_view line) {
    if (split_cells(line, layout_.delimiter, cells_)) return {};
    const std::size_t first_line = source_.line();
    joined_ = line;
    for (bool open = true; open;) {
      const auto more = joined_.size() <= limit::line_bytes ? source_.next_line() : std::nullopt;
      if (!more && source_.line() == first_line) return "a quote is never closed";
      if (!more) source_.fail(fmt::format("the quote that opens in line {} is never closed", first_line));
      joined_.append("\n").append(*more);
      open = std::ranges::count(*more, '"') % 2 == 0;
    }
    if (split_cells(joined_, layout_.delimiter, cells_)) return {};
    source_.fail(fmt::format("the quote that opens in line {} is never closed", first_line));
  }

  std::string parse_cells() {
    fields_.clear();
    const auto blank = [](std::string_view cell) { return cell.find_first_not_of("-:\x1A") == std::string_view::npos; };
    if (std::ranges::all_of(cells_, blank) || std::ranges::equal(cells_, layout_.names)) return {};
    while (cells_.size() > columns_.size() && cells_.back().empty()) cells_.pop_back();
    const auto unnamed = [](const std::string& name) { return name.empty(); };
    if (cells_.size() > columns_.size() ||
        !std::all_of(layout_.names.begin() + static_cast<std::ptrdiff_t>(cells_.size()), layout_.names.end(),
                     unnamed)) {
      const bool commas = layout_.delimiter == ',' && cells_.size() > columns_.size();
      return fmt::format(
          "the row has {}, but the table has {}; {}", counted(cells_.size(), "cell"),
          counted(columns_.size(), "column"),
          commas ? "with decimal commas, put values in quotes or part them with semicolons" : "repair or remove it");
    }
    if (cells_.back().empty() && !source_.line_ended() && !last_cell_was_empty_ && columns_.back()->has_numbers) {
      return "the last value is cut off";
    }
    last_cell_was_empty_ = last_cell_was_empty_ || cells_.back().empty();
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      Column& column =
          key_at_ && i == value_at_ && *key_at_ < cells_.size() ? collector_.column(cells_[*key_at_]) : *columns_[i];
      if (cells_[i].empty() || (!column.wanted() && column.has_numbers)) continue;
      const auto number = parse_cell(cells_[i], column, marks_[i]);
      if (number) fields_.push_back({&column, *number});
      const bool needed =
          column.meaning.role == Role::step ||
          (column.meaning.role == Role::metric && (column.meaning.rank < Meaning::guessed || column.has_numbers));
      if (!number && needed && !means_absent(cells_[i])) {
        return fmt::format("`{}` is `{}`, which is not a number{}", excerpt(column.name), excerpt(cells_[i]),
                           marks_[i] == 0 ? "" : " written like those above it");
      }
      if (number && i + 1 == columns_.size() && !source_.line_ended() &&
          collector_.ends_cut_off(fields_.back(), source_)) {
        return "the last value is cut off";
      }
    }
    return {};
  }

  /// `mark` is the column's decimal mark so far. With both in one column, 1,234 could be either of two numbers.
  std::optional<Number> parse_cell(std::string_view cell, const Column& column, char& mark) {
    auto number = parse_number(cell);
    if (number && number->decimals == 0) return remember(number, column);
    if (column.whole()) {
      // 2.000 is step 2 where steps have decimals, and step 2000 where it follows whole ones.
      const auto grouped = parse_grouped_number(cell);
      const auto decimal = number ? number : parse_comma_number(cell);
      const bool fraction = decimal && decimal->value != static_cast<double>(static_cast<float>(decimal->value));
      const bool groups = grouped && (!decimal || fraction || whole_steps_ || (layout_.delimiter == ',' && !number));
      return groups ? grouped : decimal;
    }
    const char used = number ? '.' : ',';
    if (!number) number = parse_comma_number(cell);
    if (!number || (used == '.' && !contains(cell, "."))) return number;
    if (mark != 0 && mark != used) return std::nullopt;
    mark = used;
    return number;
  }

  std::optional<Number> remember(const std::optional<Number>& number, const Column& column) {
    whole_steps_ = whole_steps_ || column.meaning.role == Role::step;
    return number;
  }

  TextSource& source_;
  Collector& collector_;
  TableLayout layout_;
  std::vector<Column*> columns_;
  std::vector<char> marks_;
  std::optional<std::size_t> value_at_;  ///< In a table with one value a row, and its name in the column `key_at_`.
  std::optional<std::size_t> key_at_;
  std::vector<std::string_view> cells_;
  std::vector<Field> fields_;
  std::string joined_;
  bool whole_steps_ = false;
  bool last_cell_was_empty_ = false;
};

}  // namespace

bool read_table(TextSource& source, Collector& collector, const std::string& metric_name) {
  auto layout = find_table_layout(source.pending(), collector.options());
  if (layout) TableReader(source, collector, std::move(*layout), metric_name).read();
  return layout.has_value();
}

}  // namespace gradgate::logs
