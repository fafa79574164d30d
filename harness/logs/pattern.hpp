#pragma once

// Boost.Regex counts the states that a search visits, and gives up beyond this many or a multiple of the line's length.
#define BOOST_REGEX_MAX_STATE_COUNT 2000000
#define BOOST_REGEX_STANDALONE

#include <boost/regex.hpp>
#include <string>
#include <vector>

namespace gradgate::logs {

struct LinePattern {
  boost::regex expression;
  std::vector<std::string> groups;
};

/// A user's pattern, in Perl's syntax or Python's. Throws InputError.
LinePattern compile_pattern(const std::string& text);

}  // namespace gradgate::logs
