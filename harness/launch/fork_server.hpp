#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "launch/job.hpp"
#include "launch/keeper.hpp"

namespace gradgate {

/// An interpreter that has done one Python program's imports, and forks copies of itself: see
/// docs/reference/warm-start.md. It learns what more to import from those copies, and is started again with less when
/// an import proves unfit.
class ForkServer {
 public:
  class Process;

  /// A forked interpreter. Destroying it ends it.
  struct Copy {
    std::shared_ptr<Process> origin;  ///< It must outlive its copies, which descend from it.
    std::unique_ptr<Kept> kept;
    fs::path notes;
    Json guest;  ///< The key of its program, if that is not the server's own.
  };

  /// `request` is that of the first interpreter that asked for this server.
  ForkServer(const Json& request, const Job& job);

  /// Waits for the imports, and has a copy take over from the interpreter at `stand_in`. Nothing if it must run cold.
  std::optional<Copy> fork(const Channel& stand_in, const Job& job, const std::stop_token& stop);

  /// Whether it can also serve a program that one of its copies has started. That saves a round of imports where a
  /// library's command starts a script of the same library, as `trl sft` does.
  bool takes_as_guest(const Json& request, const std::stop_token& stop);

  /// Takes in a copy's notes. If it gave up, because it would not have run as a cold one does, this says why.
  std::optional<std::string> learn_from(const Copy& copy);

  /// From now on it forks nothing.
  void refuse(const std::string& reason);

  /// Empty unless it forks nothing, for a reason that a user could do something about.
  std::string refusal();

  const Json key;
  std::atomic<bool> proven = false;  ///< A run that it served has finished.

 private:
  std::unique_lock<std::timed_mutex> take_turn(const std::stop_token& stop);
  std::shared_ptr<Process> ready(const std::stop_token& stop);
  void follow_scout(const std::stop_token& stop);
  void learn(const std::shared_ptr<Process>& origin, const std::string& line);
  void start_again(const std::shared_ptr<Process>& unfit, const Json& plan);

  Spawn command_;
  Job first_job_;
  double patience_;
  std::timed_mutex importing_;
  bool has_forked_ = false;
  std::optional<Copy> scout_;  ///< The first copy of a server that found no PyTorch to import, until it is followed.
  std::mutex mutex_;           ///< For all that follows.
  std::shared_ptr<Process> process_;
  Json steps_ = Json::array();
  Json left_out_ = Json::array();
  std::set<std::string> learnt_;
  std::set<Json> unfit_guests_;
  int restarts_ = 0;
  std::optional<std::string> refusal_;
};

}  // namespace gradgate
