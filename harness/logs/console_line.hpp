#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gradgate::logs {

/// A value on a console line, with the words before it: `lm loss: 1.5E+00`, `step=3`, `'loss': '5.5'`.
struct Labelled {
  std::string_view qualifier;  ///< The word before the label, if only a space parts them.
  std::string_view label;
  std::string_view value;  ///< It starts like a number, but may not be one.
  bool quoted = false;

  [[nodiscard]] const char* begin() const { return qualifier.empty() ? label.data() : qualifier.data(); }
  /// The qualifier and the label.
  [[nodiscard]] std::string_view words() const { return {begin(), label.data() + label.size()}; }
};

/// Finds the labelled values of a line, in order.
void find_labelled(std::string_view line, std::vector<Labelled>& found);

/// Where the next `nan` or `NaN` is that stands as a word; npos if there is none.
std::size_t find_nan(std::string_view line, std::size_t from = 0);

/// `line` with a space for each no-break space, which a log copied from a web page has; in `scratch` if it had any.
std::string_view with_plain_spaces(std::string_view line, std::string& scratch);

/// `line` without the progress bars in it, whose values lag behind their count; in `scratch` if it had any. Adds each
/// bar's total to `totals`, up to a few different ones.
std::string_view without_bars(std::string_view line, std::string& scratch, std::vector<double>& totals);

}  // namespace gradgate::logs
