#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launch/channel.hpp"
#include "launch/job.hpp"
#include "model/outcome.hpp"

namespace gradgate {

/// A deadline that has passed.
struct Missed {
  Outcome::Kind kind;
  double limit;
};

/// Tells a job that has stopped from one that is starting, computing, or waiting for a core.
///
/// A job has stalled when it has written nothing for the stall timeout, and the ranks that the others wait for have not
/// asked for a core in that time. One in which no process has yet shown itself to be a rank gets longer, since it may
/// wait for a download or a service. Ranks that wait in different collectives have stalled however busily they wait,
/// and so have those beside a process that a signal has stopped.
class StallWatch {
 public:
  explicit StallWatch(const Job& job) : job_(job) {}

  /// Call it often, with the job's processes that still run. Gives `stall`, `slow_exit` or nothing.
  std::optional<Missed> check(const std::vector<int>& pids);

  /// The job is idle now through no fault of its own.
  void excuse() { active_ = Clock::now(); }

 private:
  /// What the files say of a job that has gone quiet.
  struct Situation {
    bool begun = false;
    bool stepped = false;
    bool ended = false;
    bool deadlocked = false;
    std::vector<int> awaited_pids;
  };

  [[nodiscard]] Situation read_situation() const;
  void sample_activity(const Situation& situation, const std::vector<int>& pids);

  const Job& job_;
  std::uintmax_t bytes_ = 0;
  std::optional<Situation> situation_;
  std::map<int, double> demanded_;
  std::uintmax_t transferred_ = 0;
  bool stopped_ = false;
  Clock::time_point sampled_ = Clock::now();
  Clock::time_point written_ = sampled_;
  Clock::time_point active_ = sampled_;
};

/// Asks the ranks among these processes and their descendants for their stacks.
std::map<int, std::string> collect_stacks(const Job& job, const std::vector<int>& pids);

}  // namespace gradgate
