#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>
#include <vector>

#include "common/files.hpp"
#include "model/device_use.hpp"
#include "scenario/scenario.hpp"

namespace gradgate {

struct Deadlines {
  double timeout = 0;
  double stall = 0;
  double exit = 0;
};

struct Debugger {
  std::string program;  ///< gdb or pdb.
  int rank = 0;
};

/// The folder of one run.
struct RunFolder {
  fs::path root;

  [[nodiscard]] fs::path out() const { return root / "out"; }
  [[nodiscard]] fs::path trace() const { return root / "trace"; }
  [[nodiscard]] fs::path logs() const { return root / "logs"; }

  /// Rank -1 is the launcher.
  [[nodiscard]] fs::path log(int rank) const {
    return logs() / (rank < 0 ? "launcher.log" : fmt::format("rank-{}.log", rank));
  }
};

/// Whether the ranks may be on other machines.
inline bool is_remote(const Invocation& invocation) {
  return invocation.launcher == Launcher::srun || !invocation.hostfile.empty();
}

/// One run, ready to start.
struct Job {
  Invocation invocation;
  RunFolder folder;
  Deadlines deadlines;
  int port = 0;
  std::vector<std::string> gpus;
  Placement placement = Placement::as_written;
  bool without_gpu = false;  ///< The subject's torch can use none here.
  fs::path scratch;          ///< For Open MPI's files, which a killed job leaves behind.
  bool echo = false;
  std::optional<Debugger> debugger;
};

}  // namespace gradgate
