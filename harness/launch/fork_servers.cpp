#include "launch/fork_servers.hpp"

#include <algorithm>
#include <atomic>
#include <deque>

#include "common/text.hpp"
#include "launch/launchers.hpp"
#include "launch/process_tree.hpp"
#include "launch/rank.hpp"
#include "launch/stop.hpp"
#include "launch/variables.hpp"
#include "launch/watch.hpp"

namespace gradgate {
namespace {

/// Each holds a copy of PyTorch in memory.
constexpr std::size_t most_servers = 4;

/// All that a server may have read while it imported.
Json server_key(const Job& job) {
  const auto& command = job.invocation.command;
  const auto program =
      std::find_if(command.begin() + 1, command.end(), [](const auto& word) { return !word.starts_with('-'); });
  return {std::vector(command.begin(), program == command.end() ? program : program + 1), job.invocation.cwd.string(),
          subject_variables(job)};
}

bool can_fork(const Job& job) {
  const Invocation& invocation = job.invocation;
  if (invocation.builtin || invocation.launcher != Launcher::local || invocation.command.size() < 2) return false;
  // A server that could serve this run alone would only add to its start.
  const std::string key = dump_json(server_key(job));
  return is_python(invocation.command.front()) && !contains(key, job.folder.out().string()) &&
         !contains(key, std::to_string(job.port));
}

}  // namespace

class ForkServers::Server {
 public:
  explicit Server(const Job& job)
      : key(server_key(job)), python_({.log = job.scratch / (listener_.name() + ".log")}, command(job)) {}

  /// Waits for the imports, which count toward no deadline of the job's.
  bool ready(double patience) {
    const std::scoped_lock lock(mutex_);
    for (const auto start = Clock::now(); !answered_;) {
      wait_readable({channel_ ? channel_->descriptor() : listener_.descriptor(), python_.descriptor()}, 100);
      if (!channel_) channel_ = listener_.accept();
      const auto answer = channel_ ? channel_->receive() : std::nullopt;
      if (answer) refused = !answer->value("ready", false);
      if (answer) reason = answer->value("reason", "");
      answered_ = answer || !running() || stop_requested() || seconds_since(start) > patience;
      if (answered_ && !answer) refused = true;
    }
    return !refused;
  }

  /// Whether it was fit to serve, and has since been killed or stopped.
  bool lost() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return lock && answered_ && !refused && !running();
  }

  std::optional<Outcome> run(const Job& job) {
    std::deque<Kept> ranks;
    const Environment env = layered(subject_variables(job), run_variables(job));
    const int size = job.invocation.world_size;
    for (int rank = 0; rank < size; ++rank) {
      auto [control, other_end] = Channel::pair();
      const Json request{{"args", std::vector(job.invocation.command.begin() + 1, job.invocation.command.end())},
                         {"cwd", job.invocation.cwd.string()},
                         {"env", layered(env, rank_variables(rank, size, rank, size))},
                         {"keeper", keeper_options(job, rank).words()}};
      const std::scoped_lock lock(mutex_);
      if (!channel_ || !channel_->send(request, other_end.get())) return std::nullopt;
      ranks.emplace_back(std::move(control));
    }
    if (!std::ranges::all_of(ranks, [&](Kept& rank) { return forked(rank); })) return std::nullopt;
    return watch_kept(job, ranks, 0);
  }

  const Json key;
  std::string reason;  ///< For refusing; settled once `ready` has returned.
  std::atomic<bool> refused = false;
  std::atomic<bool> proven = false;  ///< A run forked from it has finished.

 private:
  [[nodiscard]] Spawn command(const Job& job) const {
    auto words = job.invocation.command;
    words.insert(words.begin() + 1, {"-m", "gradgate._warm", listener_.name()});
    return {.command = words, .cwd = job.invocation.cwd, .env = subject_variables(job)};
  }

  bool running() {
    python_.update();
    return !python_.over() && (python_.pid == 0 || is_live(python_.pid));
  }

  bool forked(Kept& rank) {
    for (const auto start = Clock::now(); seconds_since(start) < 30 && !stop_requested() && !lost();) {
      wait_readable({rank.descriptor()}, 100);
      rank.update();
      if (rank.pid > 0 || rank.over()) break;
    }
    return rank.pid > 0;
  }

  Listener listener_;
  Kept python_;
  std::mutex mutex_;
  std::optional<Channel> channel_;
  bool answered_ = false;
};

std::shared_ptr<ForkServers::Server> ForkServers::server_for(const Job& job) {
  const Json key = server_key(job);
  const std::scoped_lock lock(mutex_);
  std::erase_if(servers_, [](const auto& server) { return server->lost(); });
  const auto found = std::ranges::find_if(servers_, [&](const auto& server) { return server->key == key; });
  if (found != servers_.end()) {
    servers_.splice(servers_.begin(), servers_, found);
  } else {
    servers_.push_front(std::make_shared<Server>(job));
    servers_.resize(std::min(servers_.size(), most_servers));
  }
  return servers_.front();
}

std::set<std::string> ForkServers::refusals() {
  const std::scoped_lock lock(mutex_);
  return refusals_;
}

std::optional<Outcome> ForkServers::run(const Job& job) {
  if (!can_fork(job)) return std::nullopt;
  const auto server = server_for(job);
  if (!server->ready(std::max(job.deadlines.timeout, 300.0))) {
    const std::scoped_lock lock(mutex_);
    if (!server->reason.empty()) refusals_.insert(server->reason);
    return std::nullopt;
  }
  auto outcome = server->run(job);
  if (!outcome || outcome->kind == Outcome::Kind::broken) return std::nullopt;
  if (outcome->kind == Outcome::Kind::finished) server->proven = true;
  // Some libraries do not survive a fork. Until this server has shown otherwise, a lone rank's failure may be its
  // doing.
  if (server->proven || outcome->kind == Outcome::Kind::interrupted || job.invocation.world_size > 1) return outcome;
  server->refused = true;
  return std::nullopt;
}

}  // namespace gradgate
