#include "launch/stop.hpp"

#include <atomic>
#include <csignal>

namespace gradgate {
namespace {

std::atomic<bool> stop_flag = false;
std::atomic<bool> signal_flag = false;

}  // namespace

void stop_on_signals(bool debugging) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    const auto before = ::signal(number, [](int) { signal_flag = true; });
    if (number == SIGHUP && before == SIG_IGN) ::signal(number, SIG_IGN);  // As nohup asked.
  }
  if (debugging) ::signal(SIGINT, SIG_IGN);
  ::signal(SIGPIPE, SIG_IGN);  // `gradgate run | head` still writes its report.
}

void request_stop() { stop_flag = true; }
bool stop_requested() { return stop_flag || signal_flag; }
bool interrupted() { return signal_flag; }

}  // namespace gradgate
