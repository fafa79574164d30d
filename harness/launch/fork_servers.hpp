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

/// Gives each Python interpreter that starts in a run, however deep in it, a warm copy: see
/// docs/reference/warm-start.md.
///
/// Messages are lines of JSON over an abstract Unix socket. When the gate closes a connection, the other end exits.
/// 1. The interpreter connects to `GRADGATE_WARM`, and sends its program, folder and environment, less what differs
///    between ranks and runs. If the gate hangs up, it goes on cold.
/// 2. The gate finds or starts the server for these, and sends it the imports that it lacks. That answers `ready`, a
///    `plan` for a server with fewer imports, or a `reason` to start cold. This wait counts toward no deadline.
/// 3. The gate passes the connection to the server, which forks. The copy takes over the interpreter's arguments,
///    variables, limits and descriptors, and its parent becomes a keeper.
/// 4. The interpreter stays as a stand-in: it passes signals on, and ends with the copy's status.
/// 5. The copy notes the libraries that it had to import itself, or a `plan` if a check failed, for the gate to read.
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
