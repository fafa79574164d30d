#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "gated.hpp"

namespace gradgate::testing {

/// A change to one line of a training.
struct Bug {
  std::string name;
  std::string right;
  std::string wrong;
};

/// One gate over copies of a training, each in a folder of its bug's name. The folder `healthy` has the original.
class Planted {
 public:
  /// `more` are further lines of the scenario.
  Planted(const std::vector<Bug>& bugs, const std::string& more, const std::string& program = "python",
          const std::string& training = "decoder.py")
      : gated_(sandbox, scenario(bugs, more, program, training), {}, {{"GITHUB_ACTIONS", "true"}}) {}

  [[nodiscard]] const Json& operator[](const std::string& name) const { return gated_.cell({{"bug", name}}); }
  [[nodiscard]] const std::string& output() const { return gated_.finished.output; }
  [[nodiscard]] std::ptrdiff_t line_of(const std::string& name) const { return lines_.at(name); }

  /// "values, certain" if the cell names the line of its bug, and else all that it says.
  [[nodiscard]] std::string named(const std::string& name) const {
    const Json source = (*this)[name].at("cause").is_null() ? Json() : (*this)[name].at("cause").at("source");
    if (source.is_null() || source.at("file") != name + "/train.py" || source.at("line") != line_of(name))
      return (*this)[name].at("explanation");
    return source.at("seen").get<std::string>() + (source.at("certain") == true ? ", certain" : "");
  }

  Sandbox sandbox;

 private:
  fs::path scenario(const std::vector<Bug>& bugs, const std::string& more, const std::string& program,
                    const std::string& training) {
    const std::string healthy = read_file(source_path("tests/causes/" + training));
    sandbox.write("healthy/train.py", healthy);
    sandbox.write("launch.sh", "exec python \"$@\"\n");
    std::string names;
    for (const auto& [name, right, wrong] : bugs) {
      const auto at = healthy.find(right);
      sandbox.write(name + "/train.py", std::string(healthy).replace(at, right.size(), wrong));
      lines_[name] = 1 + std::ranges::count(healthy.substr(0, at), '\n');
      names += name + ", ";
    }
    return sandbox.write("gate.yaml",
                         fmt::format("subject:\n  command: {} {{bug}}/train.py {{micro_batch}} {{accumulation}}\n"
                                     "grid: {{bug: [{}]}}\n{}\n",
                                     program, names, more));
  }

  std::map<std::string, std::ptrdiff_t> lines_;
  Gated gated_;
};

inline constexpr const char* between_layouts = "params: {global_batch: 8, world_size: 2, accumulation: 2}";
inline constexpr const char* between_programs = "params: {global_batch: 8}\nreference: {params: {bug: healthy}}";

}  // namespace gradgate::testing
