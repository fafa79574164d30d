#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "logs/read_log.hpp"

namespace gradgate::logs {

/// How a table is written, as its first lines show.
struct TableLayout {
  std::string format;
  char delimiter = ',';            ///< A space stands for any run of spaces and tabs.
  std::size_t lines_before = 0;    ///< Titles and the header.
  std::vector<std::string> names;  ///< One a column. `value` holds the values of a metric that is named elsewhere.
};

/// Nothing if `head` is not the start of a table.
std::optional<TableLayout> find_table_layout(std::string_view head, const LogOptions& options);

/// Splits a row into cells, without the quotes and spaces around them. False if it ends inside quotes.
bool split_cells(std::string_view row, char delimiter, std::vector<std::string_view>& cells);

}  // namespace gradgate::logs
