#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

#include "common/error.hpp"
#include "common/text.hpp"
#include "scenario/scenario.hpp"
#include "support/sandbox.hpp"

namespace gradgate::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

inline const char* const design_example = R"(version: 1
name: trainer
subject:
  command: python hf_train.py --out {out} --micro-batch {micro_batch} --accumulation {accumulation}
           --loss {loss} --average-tokens {average} --steps {steps}
  when:
    - {if: {loss: custom}, args: [--model, plain]}
params: {global_batch: 16, steps: 10, average: "on"}
grid:
  world_size: [1, 2, 4]
  accumulation: [1, 4]
  loss: [model, custom]
include:
  - {world_size: 2, accumulation: 1, loss: model, average: "off"}
expect:
  - {when: {average: "off"}, verdict: mismatch, why: each rank divides by its own token count}
thresholds: {loss: auto, grad_norm: 1e-4}
timeout: 120
)";

inline Scenario parse(const std::string& text, const Overrides& overrides = {}) {
  return parse_scenario(text, "s.yaml", overrides);
}

inline std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

inline std::vector<std::string> ids_of(const Scenario& scenario) {
  std::vector<std::string> ids;
  ids.reserve(scenario.cells.size());
  for (const Cell& cell : scenario.cells) ids.push_back(cell.id);
  return ids;
}

inline std::string command_of(const RunSpec& run) {
  return shell_join(instantiate(run, {.out = "/o", .shared = "/s", .port = "7"}).command);
}

}  // namespace gradgate::testing
