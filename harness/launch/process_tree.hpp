#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace gradgate {

struct ProcessStatus {
  int pid = 0;
  int parent = 0;
  int session = 0;
  char state = '?';  ///< As `ps` prints it.
  double cpu_seconds = 0;

  [[nodiscard]] bool stopped() const { return state == 'T'; }
};

std::optional<ProcessStatus> process_status(int pid);

/// Whether the process exists, and is neither stopped nor a zombie.
bool is_live(int pid);

/// These processes and all that descend from them, less the zombies.
std::vector<ProcessStatus> process_trees(const std::vector<int>& roots);

/// Seconds that a process's threads have run or waited for a core. The wait counts, so that a loaded machine does not
/// look like an idle process.
double demanded_seconds(const ProcessStatus& process);

/// What it has read and written so far, in files and pipes.
std::uintmax_t bytes_transferred(const ProcessStatus& process);

/// Kills every descendant of this process, and reaps them. It must be a subreaper, so that none can slip away.
void kill_descendants();

/// Kills the descendants of this process that are in this session, with theirs.
void kill_session(int session);

}  // namespace gradgate
