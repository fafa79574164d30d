#pragma once

#include <fstream>
#include <map>
#include <string>

#include "common/files.hpp"
#include "model/report.hpp"

namespace gradgate {

/// The cells that a run has finished, written as they finish, so that `--resume` can go on after any kind of end.
class Journal {
 public:
  /// `key` stands for all that the results depend on. With `resume`, it keeps the cells of a journal with that key.
  Journal(const fs::path& folder, const std::string& key, bool resume);

  void add(const CellReport& cell, const Json& known_versions);

  std::map<std::string, CellReport> finished;  ///< By id; those of the earlier run.
  Json versions = Json::object();
  bool outdated = false;  ///< There was one to resume, of other work.

 private:
  std::ofstream file_;
};

}  // namespace gradgate
