#pragma once

#include <fmt/ranges.h>

#include "common/text.hpp"
#include "gated.hpp"

namespace gradgate::testing {

struct Case {
  std::string name;
  std::string outcome;  ///< The verdict, and after it the pattern if there is one.
  std::string says;     ///< A part of the explanation, or of a warning.
};

/// The scenarios of the three scripts, less their grids.

inline std::string resuming(const std::string& params) {
  return R"(subject: {command: "python resumes.py {out} {micro_batch} {case} {habit}"}
reference: {params: {case: none}}
params: {global_batch: 12, )" +
         params + "}";
}

inline constexpr const char* saving = R"(subject: {command: "python saves.py {out} {micro_batch} {case}"}
params: {global_batch: 12, world_size: 2})";

inline constexpr const char* buffering = R"(subject: {command: "python buffers.py {micro_batch} {accumulation} {case}"}
params: {global_batch: 16, world_size: 2, accumulation: 2}
)";

inline std::string against(const std::string& healthy) {
  return fmt::format("{}reference: {{params: {{case: {}}}}}", buffering, healthy);
}

/// Gates a script of this folder, with one cell for each value of `{case}`.
inline Gated gate_cases(const Sandbox& sandbox, const std::string& script, const std::string& scenario,
                        const std::vector<Case>& cases, const std::vector<std::string>& options = {}) {
  sandbox.write(script, read_file(source_path("tests/checkpoints/" + script)));
  std::vector<std::string> names;
  std::ranges::transform(cases, std::back_inserter(names), &Case::name);
  const auto text = fmt::format("{}\ngrid: {{case: [{}]}}\n", scenario, fmt::join(names, ", "));
  Gated gated(sandbox, sandbox.write("cases.yaml", text), options);
  for (const auto& [name, outcome, says] : cases) {
    const Json& cell = gated.cell({{"case", name}});
    const std::string words = cell.at("explanation").get<std::string>() + cell.value("warnings", Json()).dump();
    EXPECT_EQ(trim(cell.at("verdict").get<std::string>() + " " + cell.value("pattern", "")), outcome)
        << name << ": " << words;
    EXPECT_THAT(words, ::testing::HasSubstr(says)) << name;
  }
  return gated;
}

}  // namespace gradgate::testing
