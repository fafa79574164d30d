// Whether the gate sees a 2% bug in bf16 and a 0.1% bug at step 50, in four models, and passes their healthy cells.
// Usage: small_bugs [SEEDS=10] [FIRST_SEED=100] [FOLDER to keep the scenarios and reports in]

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "common/text.hpp"
#include "support/sandbox.hpp"

namespace gradgate::bench {
namespace {

constexpr std::array models{"transformer", "conv", "lstm", "two_classes"};

struct Trial {
  const char* title;
  const char* precision;
  const char* bug;
  int first_bad_step;  ///< The earliest at which the bug may be found; 0 for none.
};

constexpr std::array trials{Trial{"bf16, healthy", "bf16", "none", 0}, Trial{"every gradient × 1.02", "bf16", "all", 1},
                            Trial{"one weight's × 1.03", "bf16", "one", 1}, Trial{"fp32, healthy", "fp32", "none", 0},
                            Trial{"× 1.001 from step 50", "fp32", "late", 50}};

/// Odd seeds split the batch in three, so that the factors are no powers of two.
Json cells_of(const char* model, int first_seed, int seeds) {
  Json cells = Json::array();
  for (int seed = first_seed; seed < first_seed + seeds; ++seed) {
    for (const Trial& trial : trials) {
      cells.push_back({{"model", model},
                       {"seed", seed},
                       {"precision", trial.precision},
                       {"steps", trial.precision == std::string_view("bf16") ? 5 : 52},
                       {"bug", trial.bug},
                       {"world_size", seed % 2 == 0 ? 2 : 1},
                       {"accumulation", seed % 2 == 0 ? 1 : 3}});
    }
  }
  return cells;
}

/// There is no `expect`, so a verdict is the judge's alone.
Json gate(const fs::path& base, const Json& cells) {
  const testing::Sandbox sandbox;
  const std::string command = shell_join({"python", testing::source_path("benchmarks/peers/four_models.py")}) +
                              " {model} --precision {precision} --bug {bug} --seed {seed} --steps {steps}"
                              " --micro-batch {micro_batch} --accumulation {accumulation}";
  const Json scenario{{"version", 1},
                      {"subject", {{"command", command}}},
                      {"params", {{"global_batch", 18}}},
                      {"reference", {{"params", {{"bug", "none"}}}}},
                      {"include", cells}};
  fs::create_directories(base.parent_path());
  write_file(base.string() + ".json", dump_json(scenario, 1));
  const auto run = sandbox.run({"gradgate", "run", base.string() + ".json", "--out", base});
  if (run.status != 0 && run.status != 1 && run.status != 3) throw std::runtime_error(run.output);
  return Json::parse(read_file(base / "report.json"))["cells"];
}

bool is_right(const Json& cell, const Trial& trial) {
  if (trial.first_bad_step == 0) return cell["verdict"] == "pass";
  return cell["verdict"] == "mismatch" && cell["first_divergence"]["metric"] == "gradients" &&
         cell["first_divergence"]["step"] >= trial.first_bad_step;
}

/// Prints one entry of the table, and gives the cells that came out wrong.
std::string print_entry(const Json& cells, const Trial& trial) {
  std::string wrong;
  int right = 0;
  int all = 0;
  double widest = 0;
  for (const Json& cell : cells) {
    if (cell["params"]["precision"] != trial.precision || cell["params"]["bug"] != trial.bug) continue;
    ++all;
    if (!is_right(cell, trial)) {
      wrong += fmt::format("- {}: {}\n", cell["id"].get<std::string>(), cell["explanation"].get<std::string>());
      continue;
    }
    ++right;
    widest = std::max(widest, number_from_json(cell["coverage"]["gradient_error"]));
  }
  fmt::print(" {} of {}{} |", right, all, trial.first_bad_step == 0 ? fmt::format(" ({:.2g}%)", 100 * widest) : "");
  return wrong;
}

int run(const std::vector<std::string>& args) {
  const int seeds = args.empty() ? 10 : std::stoi(args[0]);
  const int first_seed = args.size() > 1 ? std::stoi(args[1]) : 100;
  const testing::Sandbox sandbox;
  const fs::path folder = args.size() > 2 ? fs::absolute(args[2]) : sandbox.path();
  fmt::print(
      "The cells that came out right. In brackets, the largest gradient error that a pass could hide.\n\n| model |");
  for (const Trial& trial : trials) fmt::print(" {} |", trial.title);
  fmt::print("\n|---|---|---|---|---|---|\n");
  std::string wrong;
  for (const char* model : models) {
    const Json cells = gate(folder / model, cells_of(model, first_seed, seeds));
    fmt::print("| {} |", model);
    for (const Trial& trial : trials) wrong += print_entry(cells, trial);
    fmt::print("\n");
    std::fflush(stdout);
  }
  fmt::print("\n{}", wrong);
  return wrong.empty() ? 0 : 1;
}

}  // namespace
}  // namespace gradgate::bench

int main(int argc, char** argv) {
  try {
    return gradgate::bench::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "small_bugs: {}\n", error.what());
    return 2;
  }
}
