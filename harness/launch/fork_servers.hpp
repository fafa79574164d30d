#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "launch/job.hpp"
#include "model/outcome.hpp"

namespace gradgate {

/// Python interpreters that have done a script's imports, and fork its ranks: see docs/warm-start.md.
class ForkServers {
 public:
  /// Nothing if the job needs a cold start.
  std::optional<Outcome> run(const Job& job);

  /// Why servers asked for cold starts.
  std::set<std::string> refusals();

 private:
  class Server;

  std::shared_ptr<Server> server_for(const Job& job);

  std::mutex mutex_;
  std::set<std::string> refusals_;
  std::list<std::shared_ptr<Server>> servers_;  ///< The last used first.
};

}  // namespace gradgate
