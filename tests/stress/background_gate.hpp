#pragma once

#include <fcntl.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <thread>

#include "launch/channel.hpp"
#include "launch/spawn.hpp"
#include "support/toy_gate.hpp"

namespace gradgate::testing {

inline bool eventually(const std::function<bool()>& holds, double seconds = 120) {
  for (const auto start = Clock::now(); !holds(); std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    if (seconds_since(start) > seconds) return false;
  }
  return true;
}

/// `gradgate run toy.yaml --out OUT`, while the test goes on.
class BackgroundGate {
 public:
  BackgroundGate(const Sandbox& sandbox, const std::string& out, const std::vector<std::string>& flags = {})
      : folder_(sandbox.path() / out), log_(sandbox.path() / (out + ".log")) {
    Spawn request{{GRADGATE_BINARY_DIR "/bin/gradgate", "run", "toy.yaml", "--out", out}, sandbox.path()};
    request.command.insert(request.command.end(), flags.begin(), flags.end());
    request.env.erase("GITHUB_ACTIONS");
    const Descriptor log(::open(log_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
    request.output = log.get();
    pid = spawn(request);
  }
  BackgroundGate(const BackgroundGate&) = delete;
  BackgroundGate& operator=(const BackgroundGate&) = delete;
  ~BackgroundGate() {
    if (running()) ::kill(pid, SIGKILL);
    wait();
  }

  bool running() { return !(ended_ = ended_ || ::waitpid(pid, &status_, WNOHANG) == pid); }

  int wait() {
    if (!std::exchange(ended_, true)) ::waitpid(pid, &status_, 0);
    return WIFEXITED(status_) ? WEXITSTATUS(status_) : 128 + WTERMSIG(status_);
  }

  [[nodiscard]] std::string output() const { return read_file(log_); }
  [[nodiscard]] Json report() const { return Json::parse(read_file(folder_ / "report.json")); }

  /// From its progress lines.
  [[nodiscard]] std::ptrdiff_t finished_cells() const {
    return std::ranges::count_if(split(output(), '\n'), [](const std::string& line) { return line.starts_with('['); });
  }

  int pid = 0;

 private:
  fs::path folder_;
  fs::path log_;
  int status_ = 0;
  bool ended_ = false;
};

}  // namespace gradgate::testing
