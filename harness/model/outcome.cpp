#include "model/outcome.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <csignal>

namespace gradgate {
namespace {

std::string signal_name(int number) {
  static const std::map<int, const char*> names{
      {SIGHUP, "SIGHUP"}, {SIGINT, "SIGINT"},   {SIGILL, "SIGILL"},   {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},
      {SIGFPE, "SIGFPE"}, {SIGKILL, "SIGKILL"}, {SIGSEGV, "SIGSEGV"}, {SIGPIPE, "SIGPIPE"}, {SIGTERM, "SIGTERM"}};
  const auto name = names.find(number);
  return name == names.end() ? std::to_string(number) : name->second;
}

}  // namespace

Ending Ending::of_wait_status(int status) {
  return WIFEXITED(status) ? Ending{Kind::exit, WEXITSTATUS(status)} : Ending{Kind::signal, WTERMSIG(status)};
}

std::string describe(const Ending& ending) {
  switch (ending.kind) {
    case Ending::Kind::exit:
      return fmt::format("exit {}", ending.code);
    case Ending::Kind::signal:
      return "signal " + signal_name(ending.code);
    case Ending::Kind::by_gate:
      return "ended by the gate";
    case Ending::Kind::died:
      return "died";
    case Ending::Kind::lost:
      return "lost";
    case Ending::Kind::unknown:
      break;
  }
  return {};
}

}  // namespace gradgate
