#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "logs/console_line.hpp"
#include "model/log.hpp"

namespace gradgate::logs {

/// Losses and norms on console lines, kept so that they can be reported if those lines are not read.
class Sightings {
 public:
  void see(const std::string& name, double value, std::size_t line);

  /// Looks for what is in none of the line's labelled `values`, as in `loss -> 1.5` and `the loss is nan`.
  void search(std::string_view text, std::span<const Labelled> values, std::size_t line);

  /// A value that stands alone is a summary, whatever `why` says.
  void report(PassedOver::Why why, Log& log) const;

 private:
  struct Sighting {
    std::size_t line = 0;  ///< The first, or the first that is not finite.
    std::size_t count = 0;
    bool nonfinite = false;
  };

  std::map<std::string, Sighting> by_name_;
};

}  // namespace gradgate::logs
