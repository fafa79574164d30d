// What the gate catches, and how often it raises a false alarm, beside four fixed rules on the same runs.
// Usage: detection [HEALTHY_CELLS=1000] [SEED=100000] [FOLDER to keep the scenarios and reports in]

#include <fmt/format.h>

#include <cmath>
#include <functional>
#include <random>

#include "options/builtin.hpp"
#include "support/sandbox.hpp"

namespace gradgate::bench {
namespace {

/// A limit on one logged value, as people write it in a test.
struct FixedRule {
  const char* name;
  const char* metric;
  double absolute;
  double relative;

  [[nodiscard]] bool fires(const Json& cell) const {
    if (cell["verdict"] == "hang" || cell["verdict"] == "crash") return true;  // Any test notices these.
    if (!cell["metrics"].contains(metric)) return false;
    const Json& values = cell["metrics"][metric];
    for (std::size_t i = 0; i < values["reference"].size(); ++i) {
      const double reference = number_from_json(values["reference"][i]);
      const double difference = std::abs(number_from_json(values["candidate"][i]) - reference);
      if (!(difference <= absolute + relative * std::abs(reference))) return true;
    }
    return false;
  }
};

constexpr std::array<FixedRule, 4> fixed_rules{{{"loss ± 0.005", "loss", 0.005, 0},
                                                {"loss ± 5%", "loss", 0, 0.05},
                                                {"grad norm ± 10%", "grad_norm", 0, 0.1},
                                                {"equal loss", "loss", 0, 0}}};

bool is_alarm(const Json& cell) {
  return cell["verdict"] != "pass" && cell["verdict"] != "inconclusive" && cell["verdict"] != "skipped";
}

/// Each fault's example: in fp32 or the precision that it needs, and in bf16 if it can act there.
Json faulty_cells(std::int64_t seed) {
  Json cells = Json::array();
  for (const builtin::Fault& fault : builtin::faults()) {
    if (builtin::gpus_needed(fault.example) > 0) continue;
    Json cell = fault.example;
    cell.update({{"seed", seed}, {"steps", 10}, {"precision", cell.value("precision", "fp32")}});
    cells.push_back(cell);
    if (std::exchange(cell["precision"], "bf16") == "fp32") cells.push_back(cell);
  }
  return cells;
}

Json healthy_cells(std::size_t count, std::int64_t seed) {
  std::mt19937_64 random(seed);
  const auto any = [&](const Json& choices) { return choices[random() % choices.size()]; };
  Json cells = Json::array();
  while (cells.size() < count) {
    Json cell{{"seed", seed + 1 + cells.size()}, {"global_batch", 24}};
    cell["world_size"] = any({1, 2, 2, 3, 4, 4, 6, 8});
    cell["accumulation"] = any({1, 2, 3, 4});
    cell["zero"] = any({0, 1, 2, 3});
    cell["tensor_parallel"] = any({1, 1, 2, 2, 4});
    cell["pipeline_parallel"] = any({1, 2});
    cell["sequence_parallel"] = any({false, true});
    cell["checkpointing"] = any({false, true});
    cell["precision"] = any({"fp64", "fp32", "bf16", "fp16"});
    cell["model"] = any({"causal", "masked"});
    cell["loss"] = any({"model", "custom", "smoothed", "weighted"});
    cell["optimizer"] = any({"adamw", "adamw", "sgd"});
    cell["lora"] = any({false, false, true});
    cell["dropout"] = any({0, 0.1});
    cell["resume_at"] = any({0, 0, 0, 4});
    if (cell["resume_at"] > 0)
      cell.update({{"resume_zero", any({0, 1, 2, 3})}, {"resume_world_size", any({0, 1, 2, 4})}});
    if (!builtin::skip_reason(cell)) cells.push_back(cell);
  }
  return cells;
}

/// The report's cells. There is no `expect`, so a verdict is the judge's alone.
Json gate(const fs::path& folder, const std::string& name, const Json& cells) {
  const testing::Sandbox sandbox;
  const fs::path base = (folder.empty() ? sandbox.path() : folder) / name;
  fs::create_directories(base.parent_path());
  const Json scenario{{"version", 1},     {"name", name},        {"subject", "builtin"},
                      {"include", cells}, {"stall_timeout", 10}, {"exit_timeout", 10}};
  write_file(base.string() + ".json", dump_json(scenario, 1));
  fmt::print(stderr, "running {} {} cells\n", cells.size(), name);
  const auto run = sandbox.run({"gradgate", "run", base.string() + ".json", "--out", base});
  if (run.status != 0 && run.status != 1 && run.status != 3) throw std::runtime_error(run.output);
  return Json::parse(read_file(base / "report.json"))["cells"];
}

void print_header(const char* first_columns, std::size_t count) {
  fmt::print("| {} |", first_columns);
  for (const FixedRule& rule : fixed_rules) fmt::print(" {} |", rule.name);
  fmt::print("\n|");
  for (std::size_t i = 0; i < count + fixed_rules.size(); ++i) fmt::print("---|");
  fmt::print("\n");
}

std::string text_of(const Json& cell, const char* parameter) { return cell["params"][parameter].get<std::string>(); }

/// The columns of the fixed rules are for the first run of each fault.
void print_faults(const Json& own, const Json& coarse) {
  print_header("fault | precision | gradgate | gradgate in bf16", 4);
  const auto outcome = [](const Json& cell) {
    const std::string verdict = cell["verdict"];
    if (!is_alarm(cell)) return fmt::format("**missed** ({})", verdict);
    return verdict == "mismatch" ? cell["first_divergence"]["metric"].get<std::string>() : verdict;
  };
  for (const Json& cell : own) {
    const std::string fault = text_of(cell, "fault");
    const auto twin = std::ranges::find_if(coarse, [&](const Json& other) { return text_of(other, "fault") == fault; });
    fmt::print("| `{}` | {} | {} | {} |", fault, text_of(cell, "precision"), outcome(cell),
               twin == coarse.end() ? "cannot act" : outcome(*twin));
    for (const FixedRule& rule : fixed_rules) fmt::print(" {} |", rule.fires(cell) ? "caught" : "missed");
    fmt::print("\n");
  }
  fmt::print("\n");
}

void print_totals(const std::string& label, const Json& cells) {
  fmt::print("| {} | {} | {} |", label, cells.size(), std::ranges::count_if(cells, is_alarm));
  for (const FixedRule& rule : fixed_rules) {
    fmt::print(" {} |", std::ranges::count_if(cells, [&](const Json& cell) { return rule.fires(cell); }));
  }
  fmt::print("\n");
}

Json those(const Json& cells, const std::function<bool(const Json&)>& wanted) {
  Json chosen = Json::array();
  std::ranges::copy_if(cells, std::back_inserter(chosen), wanted);
  return chosen;
}

int run(const std::vector<std::string>& args) {
  const std::size_t count = args.empty() ? 1000 : std::stoul(args[0]);
  const std::int64_t seed = args.size() > 1 ? std::stoll(args[1]) : 100'000;
  const fs::path folder = args.size() > 2 ? fs::absolute(args[2]) : fs::path();
  const Json faulty = gate(folder, "faulty", faulty_cells(seed));
  const Json healthy = count == 0 ? Json::array() : gate(folder, "healthy", healthy_cells(count, seed));

  const Json own = those(faulty, [](const Json& cell) {
    const auto fault = std::ranges::find(builtin::faults(), text_of(cell, "fault"), &builtin::Fault::name);
    return text_of(cell, "precision") == fault->example.value("precision", "fp32");
  });
  const Json coarse = those(faulty, [](const Json& cell) { return text_of(cell, "precision") == "bf16"; });
  print_faults(own, coarse);

  print_header("alarms in | cells | gradgate", 3);
  print_totals("faults, in fp32 or the precision they need", own);
  print_totals("faults, in bf16", coarse);
  for (const std::string precision : {"fp64", "fp32", "fp16", "bf16"}) {
    print_totals("healthy, in " + precision,
                 those(healthy, [&](const Json& cell) { return text_of(cell, "precision") == precision; }));
  }

  const Json not_passed = those(healthy, [](const Json& cell) { return cell["verdict"] != "pass"; });
  fmt::print("\n{} of {} healthy cells pass, from seed {}.\n", healthy.size() - not_passed.size(), healthy.size(),
             seed);
  for (const Json& cell : not_passed) {
    fmt::print("- {}: {}: {}\n", cell["verdict"].get<std::string>(), cell["id"].get<std::string>(),
               cell["explanation"].get<std::string>());
  }
  return not_passed.empty() && std::ranges::all_of(own, is_alarm) ? 0 : 1;
}

}  // namespace
}  // namespace gradgate::bench

int main(int argc, char** argv) {
  try {
    return gradgate::bench::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "detection: {}\n", error.what());
    return 2;
  }
}
