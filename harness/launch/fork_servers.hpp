#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "common/outcome.hpp"
#include "launch/job.hpp"

namespace gradgate {

/// Python interpreters that have done a script's imports, and fork its ranks: see docs/warm-start.md.
class ForkServers {
 public:
  /// Nothing if the job needs a cold start.
  std::optional<Outcome> run(const Job& job);

 private:
  class Server;

  std::shared_ptr<Server> server_for(const Job& job);

  std::mutex mutex_;
  std::list<std::shared_ptr<Server>> servers_;  ///< The last used first.
};

}  // namespace gradgate
