#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/vocabulary.hpp"

namespace gradgate {

/// An `expect` entry.
struct Expectation {
  std::vector<Verdict> verdicts{Verdict::pass};
  std::optional<std::string> metric;
  std::optional<std::int64_t> step;
  std::optional<double> ratio;
  std::string why;
};

}  // namespace gradgate
