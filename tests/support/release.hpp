#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "support/sandbox.hpp"

namespace gradgate::testing {

/// The variables that put these releases, such as `accelerate==1.12.0`, before the environment's own. Nothing else is
/// installed, so they run on its PyTorch. They stay in the build folder for the next time.
inline std::map<std::string, std::string> release_environment(const Sandbox& sandbox,
                                                              const std::vector<std::string>& releases) {
  const fs::path folder = fs::path(GRADGATE_BINARY_DIR) / "releases" / fmt::to_string(fmt::join(releases, ","));
  if (!fs::exists(folder)) {
    const std::string partial = fmt::format("{}.{}", folder.string(), sandbox.path().filename().string());
    std::vector<std::string> command{"python",    "-m",           "pip",      "install",
                                     "--no-deps", "--no-compile", "--target", partial};
    command.insert(command.end(), releases.begin(), releases.end());
    if (const Finished pip = sandbox.run(command); pip.status != 0) throw std::runtime_error(pip.output);
    std::error_code another_test_was_first;
    fs::rename(partial, folder, another_test_was_first);
    fs::remove_all(partial);
  }
  return {{"PYTHONPATH", folder.string()}};
}

}  // namespace gradgate::testing
