#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "model/report.hpp"

namespace gradgate {

/// What an output stream can show.
struct Terminal {
  bool live = false;  ///< A line can be drawn again.
  bool colour = false;
  std::size_t width = 120;

  /// Honours NO_COLOR, FORCE_COLOR and TERM=dumb.
  static Terminal of(int descriptor);

  /// These take text that is already printable.
  [[nodiscard]] std::string paint(std::string_view text, Standing standing) const;
  [[nodiscard]] std::string bold(std::string_view text) const;
  [[nodiscard]] std::string dim(std::string_view text) const;
};

}  // namespace gradgate
