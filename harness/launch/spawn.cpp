#include "launch/spawn.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// Version 1 of Boost.Process is header-only, which version 2 is not, and the program must ship alone.
#define BOOST_PROCESS_USE_STD_FS
#include <array>
#include <boost/process/v1/args.hpp>
#include <boost/process/v1/child.hpp>
#include <boost/process/v1/exe.hpp>
#include <boost/process/v1/extend.hpp>
#include <boost/process/v1/start_dir.hpp>
#include <csignal>
#include <mutex>

#include "common/error.hpp"
#include "launch/channel.hpp"

namespace gradgate {
namespace {

namespace bp = boost::process::v1;

/// Runs between fork and exec, where only async-signal-safe calls are allowed.
void prepare_child(const Spawn& request) {
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE}) ::signal(number, SIG_DFL);
  if (request.dies_with_parent) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (!request.interactive) {
    ::setsid();
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  }
  if (request.output >= 0) {
    ::dup2(request.output, STDOUT_FILENO);
    ::dup2(request.output, STDERR_FILENO);
  }
  if (request.passed >= 0) ::fcntl(request.passed, F_SETFD, 0);
}

}  // namespace

Environment inherited_environment() {
  Environment env;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (const auto equals = text.find('='); equals != std::string_view::npos)
      env.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return env;
}

int spawn(const Spawn& request) {
  if (!fs::is_directory(request.cwd))
    throw InputError(fmt::format("the folder {} does not exist", request.cwd.string()));
  const auto path = request.env.find("PATH");
  const auto program =
      find_program(request.command.front(), request.cwd, path == request.env.end() ? "/usr/bin:/bin" : path->second);
  if (!program) throw InputError(fmt::format("the program `{}` was not found", request.command.front()));

  std::vector<std::string> assignments;
  assignments.reserve(request.env.size());
  for (const auto& [name, value] : request.env) assignments.push_back(fmt::format("{}={}", name, value));
  std::vector<char*> pointers;
  pointers.reserve(assignments.size() + 1);
  for (auto& assignment : assignments) pointers.push_back(assignment.data());
  pointers.push_back(nullptr);

  // The library's error pipe is not made close-on-exec atomically, so one thread's child could inherit another's.
  static std::mutex one_at_a_time;
  const std::scoped_lock lock(one_at_a_time);
  bp::child child(
      bp::exe = program->string(), bp::args = std::vector(request.command.begin() + 1, request.command.end()),
      bp::start_dir = request.cwd.string(),
      bp::extend::on_setup = [&](auto& executor) { executor.env = pointers.data(); },
      bp::extend::on_exec_setup = [&](auto&) { prepare_child(request); });
  child.detach();
  return child.id();
}

std::optional<std::string> output_of(const std::vector<std::string>& command, const fs::path& cwd) {
  if (!find_program(command.front(), cwd, environment_variable("PATH"))) return std::nullopt;
  std::array<int, 2> ends{};
  checked(::pipe2(ends.data(), O_CLOEXEC), "cannot make a pipe");
  const Descriptor reading(ends[0]);
  const int pid = spawn({.command = command, .cwd = cwd, .output = Descriptor(ends[1]).get()});
  std::string output;
  std::array<char, 65536> block{};
  for (ssize_t count = 0; (count = ::read(reading.get(), block.data(), block.size())) > 0;)
    output.append(block.data(), count);
  int status = 1;
  ::waitpid(pid, &status, 0);
  return status == 0 ? std::optional(output) : std::nullopt;
}

}  // namespace gradgate
