#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "launch/job.hpp"
#include "model/outcome.hpp"

namespace gradgate {

/// The job as the built-in trainer reads it: see reference/program/job.hpp.
Json trainer_job(const Job& job);

/// Keeps the built-in trainer's ranks alive between runs, since starting them takes ten times as long as a run.
class TrainerPools {
 public:
  TrainerPools();
  ~TrainerPools();
  TrainerPools(const TrainerPools&) = delete;
  TrainerPools& operator=(const TrainerPools&) = delete;

  /// Nothing if no pool would start; a cold run then shows why.
  std::optional<Outcome> run(const Job& job);

 private:
  class Pool;

  std::unique_ptr<Pool> take(const Job& job);
  void put_back(std::unique_ptr<Pool> pool);

  std::mutex mutex_;
  std::list<std::unique_ptr<Pool>> idle_;  ///< The last used first.
};

}  // namespace gradgate
