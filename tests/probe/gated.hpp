#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <stdexcept>
#include <string>
#include <vector>

#include "common/text.hpp"
#include "support/sandbox.hpp"

namespace gradgate::testing {

/// One `gradgate run` and its report.
struct Gated {
  Finished finished;
  Json cells;

  Gated(const Sandbox& sandbox, const fs::path& scenario, const std::vector<std::string>& options = {},
        const std::map<std::string, std::string>& env = {}) {
    std::vector<std::string> command{"gradgate", "run", scenario.string(), "--out", "out"};
    command.insert(command.end(), options.begin(), options.end());
    finished = sandbox.run(command, env);
    if (!fs::exists(sandbox.path() / "out/report.json")) throw std::runtime_error(finished.output);
    cells = sandbox.json("out/report.json").at("cells");
  }

  /// The first cell that has these parameters.
  [[nodiscard]] const Json& cell(const Json& params) const {
    for (const Json& candidate : cells) {
      bool agrees = true;
      for (const auto& [name, value] : params.items()) agrees = agrees && candidate.at("params").at(name) == value;
      if (agrees) return candidate;
    }
    throw std::runtime_error("no cell has " + params.dump());
  }
};

/// Makes another environment with a suite's `environment.sh`, and gives the folder that this prints.
inline std::string made_environment(const std::string& suite, const std::string& name) {
  const auto made = Sandbox().run({source_path("tests/integration/" + suite + "/environment.sh"), name});
  if (made.status != 0) throw std::runtime_error(made.output);
  return split(trim(made.output), '\n').back();
}

/// The variables that put it first.
inline std::map<std::string, std::string> environment_of(const std::string& suite, const std::string& name) {
  return {{"PATH", made_environment(suite, name) + ":" GRADGATE_BINARY_DIR "/bin:" + environment_variable("PATH")}};
}

/// Runs one of scenarios/frameworks: its healthy cells must pass on `tensors` gradients, and its control be caught.
inline Gated gate_framework(const std::string& name, int healthy, int tensors, int controls = 1,
                            const std::vector<std::string>& options = {},
                            const std::map<std::string, std::string>& env = {}) {
  const Sandbox sandbox;
  Gated gated(sandbox, source_path("scenarios/frameworks/" + name + ".yaml"), options, env);
  EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
  std::map<std::string, int> verdicts{{"mismatch", 0}, {"pass", 0}};
  for (const Json& cell : gated.cells) {
    ++verdicts[cell.at("verdict").get<std::string>()];
    if (cell.at("verdict") != "pass") continue;
    const Json& metrics = cell.at("metrics");
    EXPECT_EQ(metrics.at("gradients").at("tensors_compared"), tensors) << cell.at("id");
    EXPECT_EQ(metrics.at("gradients").at("threshold_source"), "calibrated") << cell.at("id");
    for (const char* metric : {"parameters", "samples"}) {
      EXPECT_EQ(metrics.at(metric).at("status"), "pass") << metric << " of " << cell.at("id");
    }
  }
  EXPECT_EQ(verdicts, (std::map<std::string, int>{{"mismatch", controls}, {"pass", healthy}}));
  return gated;
}

/// A framework that fell back to plain DDP would pass too, so this shows that the cell was sharded.
inline void expect_sharded(const Gated& gated, const Json& params, const char* what, int whole_bytes) {
  const int held = gated.cell(params).at("ranks").at(0).at("bytes").at(what);
  EXPECT_GT(held, 0);
  EXPECT_LT(held, whole_bytes * 3 / 4) << what << " of " << params;
}

/// The size of the model in scenarios/frameworks/task.py, in fp32.
inline constexpr int task_bytes = 32080;

}  // namespace gradgate::testing
