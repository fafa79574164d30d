#include "launch/process_tree.hpp"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <map>
#include <thread>

#include "common/files.hpp"
#include "common/text.hpp"

namespace gradgate {
namespace {

/// Empty if the process has just gone.
std::string proc_line(const fs::path& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line, '\0');
  return line;
}

}  // namespace

std::optional<ProcessStatus> process_status(int pid) {
  const std::string line = proc_line(fmt::format("/proc/{}/stat", pid));
  const auto name_end = line.rfind(") ");  // The name may hold anything.
  if (name_end == std::string::npos) return std::nullopt;
  const auto fields = split(std::string_view(line).substr(name_end + 2), ' ');
  if (fields.size() < 18) return std::nullopt;
  // A process whose first thread has left shows as a zombie while its others still run.
  const char state = fields[0] == "Z" && fields[17] != "1" ? 'S' : fields[0][0];
  return ProcessStatus{pid, std::stoi(fields[1]), std::stoi(fields[3]), state,
                       (std::stod(fields[11]) + std::stod(fields[12])) / static_cast<double>(::sysconf(_SC_CLK_TCK))};
}

bool is_live(int pid) {
  const auto status = process_status(pid);
  return status && !status->stopped() && status->state != 'Z';
}

std::vector<ProcessStatus> process_trees(const std::vector<int>& roots) {
  std::multimap<int, ProcessStatus> by_parent;
  std::vector<ProcessStatus> found;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator("/proc", ignored)) {
    const auto pid = static_cast<int>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    const auto status = pid > 0 ? process_status(pid) : std::nullopt;
    if (!status || status->state == 'Z') continue;
    if (std::ranges::count(roots, pid) > 0) {
      found.push_back(*status);
    } else {
      by_parent.emplace(status->parent, *status);
    }
  }
  for (std::size_t i = 0; i < found.size(); ++i) {
    const auto [first, last] = by_parent.equal_range(found[i].pid);
    for (auto child = first; child != last; ++child) found.push_back(child->second);
  }
  return found;
}

double demanded_seconds(const ProcessStatus& process) {
  double nanoseconds = 0;
  std::error_code gone;
  for (fs::directory_iterator task(fmt::format("/proc/{}/task", process.pid), gone);
       !gone && task != fs::directory_iterator(); task.increment(gone)) {
    const auto fields = split(proc_line(task->path() / "schedstat"), ' ');
    if (fields.size() >= 2) nanoseconds += std::stod(fields[1]);
  }
  return process.cpu_seconds + nanoseconds * 1e-9;
}

std::uintmax_t bytes_transferred(const ProcessStatus& process) {
  std::string name;
  std::uintmax_t read = 0;
  std::uintmax_t written = 0;
  std::ifstream(fmt::format("/proc/{}/io", process.pid)) >> name >> read >> name >> written;
  return read + written;
}

void kill_descendants() {
  // A process in an uninterruptible wait outlasts SIGKILL, and must not hold up its parent for ever.
  for (int round = 0; round < 400; ++round) {
    pid_t reaped = 0;
    while ((reaped = ::waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    if (reaped < 0) return;
    for (const auto& process : process_trees({::getpid()})) {
      if (process.pid != ::getpid()) ::kill(process.pid, SIGKILL);
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
}

void kill_session(int session) {
  std::vector<int> members;
  for (const auto& process : process_trees({::getpid()})) {
    if (process.session == session && process.pid != ::getpid()) members.push_back(process.pid);
  }
  for (const auto& process : process_trees(members)) ::kill(process.pid, SIGKILL);
}

}  // namespace gradgate
