// What the looks in lock-step add to a bf16 grid: against `--lock-step off`, and against another release if given.
// Usage: lock_step_cost [OTHER_GRADGATE]

#include "measure.hpp"

namespace gradgate::bench {
namespace {

constexpr const char* scenario = R"(version: 1
name: bf16
subject:
  command: python four_models.py {model} --bug {bug} --seed 1 --steps 10 --micro-batch {micro_batch}
           --accumulation {accumulation}
params: {global_batch: 16, bug: none}
grid: {model: [transformer, conv], world_size: [1, 2], accumulation: [1, 2, 4]}
)";

Measurement median_of_three(const testing::Sandbox& sandbox, const std::vector<std::string>& command) {
  std::vector<double> seconds;
  std::vector<double> cpu_seconds;
  for (int round = 0; round < 3; ++round) {
    const auto measured = measure(sandbox, command);
    seconds.push_back(measured.seconds);
    cpu_seconds.push_back(measured.cpu_seconds);
  }
  return {.seconds = median(seconds), .cpu_seconds = median(cpu_seconds)};
}

void run(int argc, char** argv) {
  const testing::Sandbox sandbox;
  sandbox.write("bf16.yaml", scenario);
  sandbox.write("four_models.py", read_file(testing::source_path("benchmarks/peers/four_models.py")));
  const auto sharp = median_of_three(sandbox, {"gradgate", "run", "bf16.yaml"});
  fmt::print("| 12 cells in bf16 | s | CPU s | lock-step takes this many times as long |\n|---|---|---|---|\n");
  const auto print = [&](const std::string& label, const Measurement& measured) {
    fmt::print("| {} | {:.1f} | {:.1f} | {:.2f} |\n", label, measured.seconds, measured.cpu_seconds,
               sharp.seconds / measured.seconds);
  };
  print("with lock-step", sharp);
  // Without lock-step, half of the first convolution's gradient would pass, which is `inconclusive`.
  if (argc > 1) {
    print(argv[1],
          median_of_three(sandbox, {argv[1], "run", "bf16.yaml", "--out", "other", "--threshold", "gradients=0.4"}));
  }
  print(
      "with `--lock-step off` and a fixed threshold",
      median_of_three(sandbox, {"gradgate", "run", "bf16.yaml", "--lock-step", "off", "--threshold", "gradients=0.4"}));
}

}  // namespace
}  // namespace gradgate::bench

int main(int argc, char** argv) { gradgate::bench::run(argc, argv); }
