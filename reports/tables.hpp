#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/report.hpp"

namespace gradgate {

struct TableEntry {
  std::string text;  ///< Not escaped.
  std::optional<Standing> standing;
};

struct Table {
  std::string title;
  std::vector<std::vector<TableEntry>> rows;  ///< The first is the header. All are equally long.
};

/// A table a scenario that fits on a screen: a row a cell for a small grid, and for a large one counts over the two
/// axes that best separate what passed from what did not.
std::vector<Table> tables_of(const Report& report);

/// The axes that take several values among `cells`.
std::vector<std::string> varying_axes(const Report& report, const std::vector<const CellReport*>& cells);

}  // namespace gradgate
