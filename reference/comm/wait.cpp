#include "wait.hpp"

#include <algorithm>
#include <ctime>
#include <thread>

namespace gradgate::builtin {
namespace {

double cpu_seconds_waited = 0;

double process_cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

}  // namespace

void wait_until(const std::function<bool()>& done, Seconds timeout) {
  constexpr Seconds shortest_sleep{30e-6};
  constexpr Seconds longest_sleep{20e-3};
  constexpr int polls_per_sleep = 4;  // One poll takes a message only one step through its protocol.
  const auto start = std::chrono::steady_clock::now();
  const double cpu_at_start = process_cpu_seconds();
  for (std::int64_t polls = 1; !done(); ++polls) {
    if (polls % polls_per_sleep != 0) continue;
    const Seconds waited = std::chrono::steady_clock::now() - start;
    if (waited > timeout)
      throw std::runtime_error(c10::str("the other ranks did not answer within ", timeout.count(), " s"));
    std::this_thread::sleep_for(std::clamp(waited / 8, shortest_sleep, longest_sleep));
  }
  cpu_seconds_waited += process_cpu_seconds() - cpu_at_start;
}

double working_cpu_seconds() { return process_cpu_seconds() - cpu_seconds_waited; }

}  // namespace gradgate::builtin
