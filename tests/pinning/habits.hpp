#pragma once

#include <fmt/ranges.h>

#include <string>
#include <utility>
#include <vector>

#include "probe/gated.hpp"

namespace gradgate::testing {

struct Habit {
  std::string name;
  std::string bug = "none";
};

/// Gates trainings from one file of tests/pinning on two ranks, each against its healthy self on one.
class Habits {
 public:
  Habits(const std::string& file, const std::vector<Habit>& habits, int accumulation = 2,
         const std::vector<std::string>& options = {})
      : gated_(sandbox_, sandbox_.write("gate.yaml", scenario(file, habits, accumulation)), options) {}

  [[nodiscard]] const Json& cell(const Habit& habit) const {
    return gated_.cell({{"habit", habit.name}, {"bug", habit.bug}});
  }

  /// A pass must rest on every step's gradients, with a threshold that is fit to see a small bug.
  void expect_pass(const std::string& name) const {
    const Json& found = cell({name});
    ASSERT_EQ(found.at("verdict"), "pass") << name << ": " << found.at("explanation");
    const Json& gradients = found.at("metrics").at("gradients");
    EXPECT_EQ(gradients.at("steps_compared"), steps) << name;
    EXPECT_LT(found.at("coverage").at("gradient_error"), 1e-3) << name;
    EXPECT_EQ(found.at("metrics").at("samples").at("status"), "pass") << name;
  }

  void expect(const Habit& habit, const std::string& verdict, const std::string& words) const {
    const Json& found = cell(habit);
    EXPECT_EQ(found.at("verdict"), verdict) << habit.name << " " << habit.bug;
    EXPECT_THAT(found.at("explanation").get<std::string>(), ::testing::HasSubstr(words))
        << habit.name << " " << habit.bug;
  }

  void expect_doubled_gradients(const std::string& name) const {
    const Json& found = cell({name, "undivided"});
    ASSERT_EQ(found.at("verdict"), "mismatch") << name << ": " << found.at("explanation");
    EXPECT_EQ(found.at("metrics").at("gradients").at("status"), "mismatch") << name << ": " << found.at("explanation");
    EXPECT_NEAR(found.at("first_divergence").at("ratio").get<double>(), 2, 1e-3) << name;
  }

 private:
  static constexpr int steps = 5;  // An epoch has three.

  static std::string scenario(const std::string& file, const std::vector<Habit>& habits, int accumulation) {
    Json cells = Json::array();
    for (const auto& [name, bug] : habits) cells.push_back({{"habit", name}, {"bug", bug}});
    return fmt::format(R"(name: {0}
subject:
  command: python {0}.py {{habit}} {{bug}} {{micro_batch}} {{accumulation}}
  cwd: {1}
  env: {{PYTHONDONTWRITEBYTECODE: "1", DS_ACCELERATOR: cpu}}
  steps: {2}
params: {{global_batch: 16, world_size: 2, accumulation: {3}}}
reference: {{params: {{bug: none}}}}
include: {4}
)",
                       file, dump_json(source_path("tests/pinning").string()), steps, accumulation, dump_json(cells));
  }

  Sandbox sandbox_;
  Gated gated_;
};

}  // namespace gradgate::testing
