#pragma once

#include <fmt/format.h>

#include <map>
#include <string>
#include <vector>

#include "common/files.hpp"
#include "common/json.hpp"

namespace gradgate::testing {

struct Finished {
  int status = 0;      ///< The exit status, or 128 plus the signal.
  std::string output;  ///< Standard output and error.
};

/// A path in the checkout.
fs::path source_path(const std::string& relative);

/// Whether the commands of a sandbox find the built-in trainer.
bool has_trainer();

/// A temporary folder, with a space in its name, in which a test writes files and runs real programs.
class Sandbox {
 public:
  Sandbox();
  ~Sandbox();
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  [[nodiscard]] const fs::path& path() const { return path_; }
  fs::path write(const std::string& name, const std::string& content) const;  // NOLINT(modernize-use-nodiscard)
  [[nodiscard]] std::string read(const std::string& name) const { return read_file(path_ / name); }
  [[nodiscard]] Json json(const std::string& name) const { return Json::parse(read(name)); }

  /// Runs a command here, with the built programs first on PATH.
  [[nodiscard]] Finished run(const std::vector<std::string>& command,
                             const std::map<std::string, std::string>& env = {}) const;

 private:
  fs::path path_;
};

}  // namespace gradgate::testing
