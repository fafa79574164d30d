#include "support/sandbox.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "common/text.hpp"

namespace gradgate::testing {
namespace {

std::string search_path() { return fmt::format("{}/bin:{}", GRADGATE_BINARY_DIR, environment_variable("PATH")); }

}  // namespace

fs::path source_path(const std::string& relative) { return fs::path(GRADGATE_SOURCE_DIR) / relative; }

bool has_trainer() { return find_program("gradgate-trainer", {}, search_path()).has_value(); }

Sandbox::Sandbox() {
  std::string name = fs::temp_directory_path() / "gradgate test XXXXXX";
  if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
  path_ = name;
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path Sandbox::write(const std::string& name, const std::string& content) const {
  fs::create_directories((path_ / name).parent_path());
  write_file(path_ / name, content);
  return path_ / name;
}

Finished Sandbox::run(const std::vector<std::string>& command, const std::map<std::string, std::string>& env) const {
  // A test that runs on GitHub Actions must not annotate that workflow.
  std::vector<std::string> words{"env", "-u", "GITHUB_ACTIONS", "-u", "GITHUB_STEP_SUMMARY"};
  words.push_back("PATH=" + search_path());
  for (const auto& [name, value] : env) words.push_back(fmt::format("{}={}", name, value));
  words.insert(words.end(), command.begin(), command.end());
  const auto line = fmt::format("cd {} && exec {} </dev/null 2>&1", shell_quote(path_.string()), shell_join(words));
  FILE* pipe = ::popen(line.c_str(), "re");  // NOLINT(bugprone-command-processor): every word is quoted
  if (pipe == nullptr) throw std::runtime_error("cannot run " + line);
  Finished finished;
  std::array<char, 4096> block{};
  while (const auto count = std::fread(block.data(), 1, block.size(), pipe))
    finished.output.append(block.data(), count);
  const int status = ::pclose(pipe);
  finished.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return finished;
}

}  // namespace gradgate::testing
