#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gradgate {

struct CodeLine {
  std::string file;  ///< From the root of its checkout or of its library. Absolute if it has neither.
  int line = 0;
  std::string text;

  bool operator==(const CodeLine&) const = default;
};

/// Where something happens: the innermost line of the user's own code, or of a library if there is none.
struct Site {
  std::string file;
  int line = 0;
  std::string text;
  int first_line = 0;  ///< Of `around`.
  std::vector<std::string> around;
  std::optional<CodeLine> library;  ///< The innermost line beneath it, outside PyTorch.

  bool operator==(const Site&) const = default;
};

/// The line that a mismatch leads to: see docs/reference/causes.md.
struct Source {
  enum class Seen : std::uint8_t {
    values,
    gradient,
    update,
    left_out,
    changed,
    cut,
    given,
    factor,
    loss,
    compiled,
    optimizer,
    summed,
    option,
    cleared,
    kept,
    unsynced,
    scheduler,
    number,
    rate,
    start,
    last_set,
    unshared
  };

  Seen seen = Seen::values;
  bool certain = false;  ///< All that goes into this line agrees, and what it makes clearly does not.
  std::string file;
  int line = 0;
  std::string text;
  int first_line = 0;
  std::vector<std::string> around;
  std::optional<CodeLine> library;
  std::optional<CodeLine> reference;  ///< Where the reference does what the candidate leaves out.
  std::string operation;              ///< Or the value of a `number`.
  int rank = 0;
};

inline constexpr auto source_seen_names = std::to_array<std::string_view>(
    {"values",    "gradient", "update",    "left_out", "changed",  "cut",     "given", "factor",
     "loss",      "compiled", "optimizer", "summed",   "option",   "cleared", "kept",  "unsynced",
     "scheduler", "number",   "rate",      "start",    "last_set", "unshared"});
constexpr const auto& names_of(Source::Seen) { return source_seen_names; }

inline Source source_at(const Site& site, Source::Seen seen, bool certain) {
  return {seen, certain, site.file, site.line, site.text, site.first_line, site.around, site.library};
}

}  // namespace gradgate
