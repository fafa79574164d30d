#pragma once

#include <cstddef>
#include <string>

#include "scenario/node.hpp"

namespace gradgate {

inline constexpr std::size_t max_scenario_bytes = std::size_t{1} << 20;

/// A file's bytes as UTF-8 with plain line ends, whether it was saved with a BOM, in UTF-16 or with CRLF.
std::string decode_scenario(const std::string& bytes);

/// One document, with aliases and merge keys expanded. Throws InputError, naming `label` and the line.
Node parse_yaml(const std::string& text, const std::string& label);

std::string write_yaml(const Node& root);

}  // namespace gradgate
