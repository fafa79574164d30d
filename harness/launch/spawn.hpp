#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "common/files.hpp"

namespace gradgate {

using Environment = std::map<std::string, std::string>;

Environment inherited_environment();

struct Spawn {
  std::vector<std::string> command;
  fs::path cwd = fs::current_path();
  Environment env = inherited_environment();
  int output = -1;           ///< Takes both outputs; inherited if negative.
  int passed = -1;           ///< A descriptor that the child keeps.
  bool interactive = false;  ///< Keeps the terminal. Otherwise it has a session of its own, and reads /dev/null.
  bool dies_with_parent = false;
};

/// Starts a process, which the caller must reap. Throws InputError if there is no such program or folder.
int spawn(const Spawn& request);

/// What a short command printed, if it succeeded.
std::optional<std::string> output_of(const std::vector<std::string>& command, const fs::path& cwd);

}  // namespace gradgate
