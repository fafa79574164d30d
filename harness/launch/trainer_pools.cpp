#include "launch/trainer_pools.hpp"

#include <algorithm>

#include "launch/keeper.hpp"
#include "launch/launchers.hpp"
#include "launch/machine.hpp"
#include "launch/process_tree.hpp"
#include "launch/stop.hpp"
#include "launch/variables.hpp"
#include "launch/watch.hpp"

namespace gradgate {
namespace {

/// Enough for one pool of every world size up to 8.
constexpr std::size_t most_idle_ranks = 40;

}  // namespace

Json trainer_job(const Job& job) {
  const Steering& steering = job.invocation.probe.steering;
  return {{"params", job.invocation.builtin_params},
          {"trace", job.folder.trace().string()},
          {"logs", job.folder.logs().string()},
          {"out", job.folder.out().string()},
          {"nudge", steering.nudge.size},
          {"nudge_seed", steering.nudge.seed},
          {"keep_weights", steering.lock_step ? steering.record : ""},
          {"take_weights", steering.lock_step ? steering.replay : ""}};
}

class TrainerPools::Pool {
 public:
  explicit Pool(const Job& job)
      : env_(job.invocation.env),
        log_(job.scratch / (listener_.name() + ".log")),
        ranks_(job.invocation.world_size),
        mpirun_({.log = log_}, command(job)) {}

  /// Waits until every rank has called in.
  bool start(double patience) {
    std::vector<Channel> unnamed;
    std::size_t named = 0;
    for (const auto begun = Clock::now(); named < ranks_.size();) {
      std::vector<int> descriptors{listener_.descriptor(), mpirun_.descriptor()};
      for (const auto& channel : unnamed) descriptors.push_back(channel.descriptor());
      wait_readable(descriptors, 100);
      mpirun_.update();
      if (mpirun_.over() || stop_requested() || seconds_since(begun) > patience) return false;
      if (seconds_since(begun) > 5 && std::ranges::any_of(process_trees({mpirun_.pid}), &ProcessStatus::stopped))
        return false;
      if (auto channel = listener_.accept()) unnamed.push_back(*std::move(channel));
      std::erase_if(unnamed, [&](Channel& channel) {
        const auto hello = channel.receive();
        if (!hello) return false;
        ranks_.at(hello->at("rank").get<std::size_t>()) = {std::move(channel), hello->at("pid").get<int>()};
        return ++named > 0;
      });
    }
    return true;
  }

  [[nodiscard]] bool suits(const Job& job) const {
    return std::cmp_equal(size(), job.invocation.world_size) && env_ == job.invocation.env;
  }
  [[nodiscard]] std::size_t size() const { return ranks_.size(); }

  bool healthy() {
    mpirun_.update();
    return !mpirun_.over() && is_live(mpirun_.pid) &&
           std::ranges::all_of(ranks_, [](const Rank& rank) { return is_live(rank.pid); });
  }

  Outcome run(const Job& job) {
    const Json request = trainer_job(job);
    for (Rank& rank : ranks_) {
      rank.done = false;
      rank.channel.send(request);
    }
    Outcome outcome = watch(job, [&] { return members(); });
    // Only mpirun knows which signal ended a rank.
    if (outcome.kind == Outcome::Kind::failed) {
      write_file(job.folder.log(-1), read_tail(log_, 65536));
      outcome.processes.push_back({.rank = -1, .ending = ended_by_gate});
    }
    return outcome;
  }

  void dismiss() { mpirun_.dismiss(); }

 private:
  struct Rank {
    Channel channel;
    int pid = 0;
    bool done = false;
  };

  [[nodiscard]] Spawn command(const Job& job) const {
    auto words = launcher_words(job.invocation, "");
    words.insert(words.end(), {trainer_program(), "--serve", listener_.name()});
    return {.command = words, .cwd = job.scratch, .env = layered(subject_variables(job), launcher_variables(job))};
  }

  std::vector<Member> members() {
    std::vector<Member> members;
    for (Rank& rank : ranks_) {
      rank.done = rank.done || rank.channel.receive().has_value();
      Member& member =
          members.emplace_back(Member{static_cast<int>(members.size()), rank.pid, rank.channel.descriptor()});
      member.failed = !rank.done && rank.channel.closed();
      if (rank.done || member.failed) member.ending = Ending{rank.done ? Ending::Kind::exit : Ending::Kind::died};
    }
    return members;
  }

  Environment env_;
  Listener listener_;
  fs::path log_;
  std::vector<Rank> ranks_;
  Kept mpirun_;
};

TrainerPools::TrainerPools() = default;

TrainerPools::~TrainerPools() {
  for (const auto& pool : idle_) pool->dismiss();  // So that they end side by side.
}

std::unique_ptr<TrainerPools::Pool> TrainerPools::take(const Job& job) {
  while (true) {
    std::unique_lock lock(mutex_);
    const auto found = std::ranges::find_if(idle_, [&](const auto& pool) { return pool->suits(job); });
    if (found == idle_.end()) break;
    auto pool = std::move(*found);
    idle_.erase(found);
    lock.unlock();
    if (pool->healthy()) return pool;
  }
  auto pool = std::make_unique<Pool>(job);
  return pool->start(std::max(job.deadlines.timeout, 120.0)) ? std::move(pool) : nullptr;
}

void TrainerPools::put_back(std::unique_ptr<Pool> pool) {
  std::list<std::unique_ptr<Pool>> surplus;  // Ended after the lock is released.
  const std::scoped_lock lock(mutex_);
  idle_.push_front(std::move(pool));
  std::size_t ranks = 0;
  const auto limit = std::max<std::size_t>(most_idle_ranks, 4 * static_cast<std::size_t>(usable_cores()));
  const auto first_surplus =
      std::ranges::find_if(idle_, [&](const auto& idle) { return (ranks += idle->size()) > limit; });
  surplus.splice(surplus.end(), idle_, first_surplus, idle_.end());
}

std::optional<Outcome> TrainerPools::run(const Job& job) {
  auto pool = take(job);
  if (!pool) return std::nullopt;
  Outcome outcome = pool->run(job);
  if (outcome.kind == Outcome::Kind::finished) put_back(std::move(pool));
  return outcome;
}

}  // namespace gradgate
