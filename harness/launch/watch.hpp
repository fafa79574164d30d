#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "launch/job.hpp"
#include "launch/keeper.hpp"
#include "model/outcome.hpp"

namespace gradgate {

/// One process of a running job, as it is now.
struct Member {
  int rank = 0;
  int pid = 0;
  int descriptor = -1;  ///< Becomes readable when something changes.
  std::optional<Ending> ending;
  bool failed = false;
  std::string problem;  ///< Trouble of the gate's own.
};

/// Waits until a job's processes have all ended, one of them or its probe has failed, or a deadline has passed. The
/// caller ends the rest.
Outcome watch(const Job& job, const std::function<std::vector<Member>()>& members);

/// The same for processes under keepers, numbered from `first_rank`. It dismisses them all at the end.
Outcome watch_kept(const Job& job, std::deque<Kept>& processes, int first_rank);

}  // namespace gradgate
