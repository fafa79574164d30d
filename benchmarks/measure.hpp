#pragma once

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/text.hpp"
#include "support/sandbox.hpp"

namespace gradgate::bench {

struct Measurement {
  double seconds = 0;
  double peak_megabytes = 0;  ///< Of the largest single process that the command started and waited for.
  double cpu_seconds = 0;     ///< User and system, of all those processes.
};

inline double in_seconds(timeval time) {
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_usec) * 1e-6);
}

/// Runs a command in the sandbox. Throws unless it exits with `expected`: a failed run is no measurement.
inline Measurement measure(const testing::Sandbox& sandbox, const std::vector<std::string>& command,
                           const std::map<std::string, std::string>& env = {}, int expected = 0) {
  std::fflush(nullptr);
  const auto start = std::chrono::steady_clock::now();
  const pid_t child = ::fork();  // A process of its own, so that its peak is this command's alone.
  if (child == 0) {
    const auto finished = sandbox.run(command, env);
    if (finished.status != expected) fmt::print(stderr, "{}", finished.output);
    std::_Exit(finished.status == expected ? 0 : 1);
  }
  int status = 0;
  rusage usage{};
  if (::wait4(child, &status, 0, &usage) < 0 || status != 0) throw std::runtime_error("failed: " + shell_join(command));
  return {std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
          static_cast<double>(usage.ru_maxrss) / 1024, in_seconds(usage.ru_utime) + in_seconds(usage.ru_stime)};
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// One of several commands that are compared.
struct Contender {
  std::string name;
  std::vector<std::string> command;
  std::vector<double> seconds;
  std::vector<double> cpu_seconds;
};

/// They take turns, so that a slow spell of the machine meets them all.
inline void take_turns(const testing::Sandbox& sandbox, std::vector<Contender>& contenders, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    for (Contender& each : contenders) {
      const auto measured = measure(sandbox, each.command, {{"GLOO_SOCKET_IFNAME", "lo"}});
      each.seconds.push_back(measured.seconds);
      each.cpu_seconds.push_back(measured.cpu_seconds);
    }
  }
}

}  // namespace gradgate::bench
