#include "launch/watch.hpp"

#include <algorithm>

#include "common/text.hpp"
#include "launch/keeper.hpp"
#include "launch/process_tree.hpp"
#include "launch/stall.hpp"
#include "launch/stop.hpp"

namespace gradgate {
namespace {

/// After one rank fails, the others get this long to say what they saw.
constexpr double failure_grace_seconds = 0.3;

Member member_of(Kept& kept, int rank) {
  kept.update();
  Member member{.rank = rank, .pid = kept.pid, .descriptor = kept.descriptor(), .problem = kept.problem};
  if (!kept.over()) return member;
  member.ending = kept.status ? Ending::of_wait_status(*kept.status) : Ending{Ending::Kind::lost};
  member.failed = kept.status != 0;
  if (!kept.status) member.problem = "one of gradgate's own processes was killed";
  return member;
}

/// A probe that has failed writes nothing more, and no further step could change the run's verdict.
bool probe_has_failed(const Job& job) {
  for (int rank = 0; rank < job.invocation.world_size; ++rank) {
    const fs::path file = job.folder.trace() / fmt::format("rank-{}.jsonl", rank);
    if (contains(read_tail(file, 8192), R"({"type":"probe_error",)")) return true;
  }
  return false;
}

}  // namespace

Outcome watch(const Job& job, const std::function<std::vector<Member>()>& members) {
  const auto start = Clock::now();
  StallWatch stall(job);
  Outcome outcome;
  std::optional<double> failed_at;
  std::vector<int> pids;
  double seconds_importing = 0;
  while (true) {
    const Copies copies = job.copies();
    const double before = std::exchange(outcome.seconds, seconds_since(start));
    if (copies.importing) {
      seconds_importing += outcome.seconds - before;
      stall.excuse();
    }
    const auto now = members();
    std::vector<int> descriptors;
    pids = copies.pids;
    outcome.processes.resize(now.size(), {.ending = ended_by_gate});
    for (std::size_t i = 0; i < now.size(); ++i) {
      const Member& member = now[i];
      ProcessEnd& process = outcome.processes[i];
      process.rank = member.rank;
      if (process.ending == ended_by_gate) process.time = outcome.seconds;
      process.ending = member.ending.value_or(ended_by_gate);
      process.failed = member.failed;
      if (member.failed && !failed_at) failed_at = outcome.seconds;
      if (!member.problem.empty()) outcome.problem = member.problem;
      if (member.ending) continue;
      descriptors.push_back(member.descriptor);
      if (member.pid > 0) pids.push_back(member.pid);
    }
    if (!failed_at && !job.debugger && !descriptors.empty() && probe_has_failed(job)) failed_at = outcome.seconds;
    if (descriptors.empty() || (failed_at && outcome.seconds > *failed_at + failure_grace_seconds && !job.debugger)) {
      if (failed_at) outcome.kind = Outcome::Kind::failed;
      if (!outcome.problem.empty()) outcome.kind = Outcome::Kind::broken;
      return outcome;
    }
    if (stop_requested() || job.abandoned()) return {.kind = Outcome::Kind::interrupted};
    if (!job.debugger && !failed_at) {
      const bool late = outcome.seconds - seconds_importing > job.deadlines.timeout;
      if (const auto missed = late ? Missed{Outcome::Kind::timeout, job.deadlines.timeout} : stall.check(pids)) {
        outcome.kind = missed->kind;
        outcome.limit = missed->limit;
        break;
      }
    }
    wait_readable(descriptors, 100);
  }
  outcome.stacks = collect_stacks(job, pids);
  return outcome;
}

Outcome watch_kept(const Job& job, std::deque<Kept>& processes, int first_rank) {
  Outcome outcome = watch(job, [&] {
    std::vector<Member> members;
    members.reserve(processes.size());
    for (Kept& kept : processes) members.push_back(member_of(kept, first_rank + static_cast<int>(members.size())));
    return members;
  });
  std::uintmax_t peak_bytes = job.copies().peak_bytes;
  for (Kept& kept : processes) {
    peak_bytes = std::max(peak_bytes, kept.peak_bytes);
    kept.dismiss();
  }
  if (outcome.kind == Outcome::Kind::finished) job.on_peak(peak_bytes);
  return outcome;
}

}  // namespace gradgate
