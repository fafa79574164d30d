#pragma once

#include <optional>
#include <string>

#include "model/trace.hpp"

namespace gradgate {

/// Of the lines that gave a tensor its start in two followed runs, the one that makes it differ.
std::optional<Source> source_of_start(const std::string& tensor, const Trace& reference, const Trace& candidate);

}  // namespace gradgate
