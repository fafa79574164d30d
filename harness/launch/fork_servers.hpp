#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "launch/fork_server.hpp"
#include "launch/job.hpp"
#include "model/outcome.hpp"

namespace gradgate {

/// Gives each Python interpreter that starts in a run, however deep in it, a warm copy: see docs/warm-start.md.
class ForkServers {
 public:
  /// `start` runs a job from its beginning, and may be called again. Nothing if the job needs a cold start.
  std::optional<Outcome> run(const Job& job, const std::function<Outcome(const Job&)>& start);

  /// Why servers asked for cold starts.
  std::set<std::string> refusals();

 private:
  class Attempt;

  std::shared_ptr<ForkServer> server_for(const Json& request, const Job& job);

  std::mutex mutex_;
  std::set<std::string> refusals_;
  std::list<std::shared_ptr<ForkServer>> servers_;  ///< The last used first.
};

}  // namespace gradgate
