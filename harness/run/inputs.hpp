#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/files.hpp"
#include "common/json.hpp"
#include "run/schedule.hpp"

namespace gradgate {

/// A text that changes with the file or a folder's names: with its content, or where that costs too much with its size
/// and time. For a small file it also changes with the environment variables that the file names.
std::string stamp_of(const fs::path& path);

/// What the runs depend on beside their files: their folders, their programs, and the variables that steer a training.
Json surroundings_of(const std::vector<Task>& tasks);

/// The files that a gate's results depend on: those that the scenarios name, and those that Python processes open.
class Inputs {
 public:
  Inputs(const std::vector<Task>& tasks, const fs::path& out);
  Inputs(const Inputs&) = delete;
  Inputs& operator=(const Inputs&) = delete;
  ~Inputs();

  /// The file for the runs to append to: see `_reads.py`.
  [[nodiscard]] const fs::path& listing() const { return listing_; }

  /// A pair of path and stamp for each file that has come up since the last call. The stamp is null for one that the
  /// runs write themselves.
  Json news();

 private:
  void name(const fs::path& path);
  void add(const fs::path& path, std::int64_t modified);
  void add_if_older(const fs::path& path);
  void add_neighbours(const fs::path& folder);

  fs::path out_;
  fs::path listing_;
  std::int64_t start_ = 0;
  std::streamoff read_ = 0;
  std::map<fs::path, std::int64_t> named_;  ///< Each with the time of its last change; -1 if it is absent.
  std::map<fs::path, std::int64_t> stamped_;
  std::map<fs::path, Json> news_;
  std::set<fs::path> written_;
  std::set<fs::path> searched_;
};

}  // namespace gradgate
