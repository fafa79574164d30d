#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace gradgate::cli {

/// Runs a command once its arguments are parsed, and gives the exit status. An InputError becomes status 2.
using Action = std::function<int()>;

/// The training that `check` is given, word for word. CLI11 would split `[1,2]`, and lose `--` after `--save`.
inline std::vector<std::string> words_after_dashes;

/// A command. Each file in this folder defines one as a global constant, which adds it to the program.
struct Command {
  /// `define` adds the options and the examples in the help. `position` orders the help's list.
  Command(int position, const char* name, const char* summary, Action (*define)(CLI::App&)) noexcept;

  int position;
  const char* name;
  const char* summary;
  Action (*define)(CLI::App&);
  const Command* next;
};

}  // namespace gradgate::cli
