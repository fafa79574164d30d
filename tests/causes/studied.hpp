#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "gated.hpp"

namespace gradgate::testing {

/// One gate over cases of a script, at two ranks with two micro-batches each.
class Studied {
 public:
  /// `command` begins with the script's path in the checkout. `more` are further lines of the scenario.
  Studied(const std::string& command, const std::string& cases, const std::string& more = "")
      : gated_(sandbox_, scenario(command, cases, more)) {}

  [[nodiscard]] const Json& operator[](const std::string& name) const { return gated_.cell({{"case", name}}); }
  [[nodiscard]] std::string says(const std::string& name) const { return (*this)[name].at("explanation"); }
  [[nodiscard]] const Json& cause(const std::string& name) const { return (*this)[name].at("cause"); }
  [[nodiscard]] int status() const { return gated_.finished.status; }

  /// "mismatch weighting"
  [[nodiscard]] std::string outcome(const std::string& name) const {
    const std::string verdict = (*this)[name].at("verdict");
    return verdict == "pass" ? verdict : verdict + " " + (*this)[name].at("pattern").get<std::string>();
  }

  /// "output blocks.1"
  [[nodiscard]] std::string place(const std::string& name) const {
    if (cause(name).is_null() || cause(name).at("location").is_null()) return "nowhere: " + says(name);
    const Json& location = cause(name).at("location");
    return location.at("seen").get<std::string>() + " " + location.at("module").get<std::string>();
  }

 private:
  fs::path scenario(const std::string& command, const std::string& cases, const std::string& more) {
    const std::string script = command.substr(0, command.find(' '));
    sandbox_.write("train.py", read_file(source_path(script)));
    return sandbox_.write(
        "gate.yaml", fmt::format("subject:\n  command: python train.py{}\n"
                                 "params: {{global_batch: {}, world_size: 2, accumulation: 2}}\n"
                                 "grid: {{case: [{}]}}\n{}\n",
                                 command.substr(script.size()), script.ends_with("coupled.py") ? 16 : 8, cases, more));
  }

  Sandbox sandbox_;
  Gated gated_;
};

inline constexpr const char* tokens = "tests/causes/tokens.py {case} {micro_batch} {accumulation}";
inline constexpr const char* coupled = "tests/causes/coupled.py {case} {micro_batch} {accumulation}";

}  // namespace gradgate::testing
