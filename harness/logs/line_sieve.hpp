#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "logs/read_log.hpp"

namespace gradgate {
namespace logs {
struct LinePattern;
}

/// Tells the console lines that the readers may take something from. It errs on the side of keeping.
class LineSieve {
 public:
  /// A pattern that is none keeps nothing more: reading the log says what is wrong with it.
  explicit LineSieve(const LogOptions& options);

  [[nodiscard]] bool keeps(std::string_view line) const;

 private:
  [[nodiscard]] bool matches(std::string_view line) const;

  std::shared_ptr<const logs::LinePattern> pattern_;
  std::vector<std::string> words_;
};

}  // namespace gradgate
