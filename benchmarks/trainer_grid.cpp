// A grid over the Transformers Trainer, through the gate and with one torchrun a cell. The gate's time includes its
// references, calibration and judging; torchrun only trains. Nearly all of torchrun's time is its start, which depends
// on the world size alone, so it runs a sample of the cells for each world size.
// Arguments: the number of repeats (default 3), then 12 or 48 to run only that grid, then the folder of another
// release's `gradgate`, which takes the place of torchrun.

#include "measure.hpp"

using namespace gradgate;
using gradgate::testing::Sandbox;
using gradgate::testing::source_path;

namespace {

constexpr std::array world_sizes{1, 2, 4};
constexpr int global_batch = 16;

const std::map<int, std::string> grids{{12, "accumulation: [1, 4], padding: [ragged], rows: [256]"},
                                       {48, "accumulation: [1, 4], padding: [ragged, none], rows: [256, 96]"}};

double gate_seconds(int cells, const std::string& program = "gradgate") {
  const Sandbox sandbox;
  sandbox.write("hf_train.py", read_file(source_path("scenarios/frameworks/hf_train.py")));
  sandbox.write("grid.yaml", fmt::format(R"(version: 1
name: trainer
subject:
  command: python hf_train.py --out {{out}} --micro-batch {{micro_batch}} --accumulation {{accumulation}}
           --loss {{loss}} --padding {{padding}} --rows {{rows}}
  when: [{{if: {{loss: custom}}, args: [--model, plain]}}]
params: {{global_batch: {}}}
grid: {{world_size: [1, 2, 4], loss: [model, custom], {}}}
)",
                                         global_batch, grids.at(cells)));
  const double seconds = bench::measure(sandbox, {program, "run", "grid.yaml", "--out", "out"}).seconds;
  const Json judged = sandbox.json("out/report.json").at("cells");
  const auto passed =
      std::count_if(judged.begin(), judged.end(), [](const Json& cell) { return cell.at("verdict") == "pass"; });
  if (passed != cells) throw std::runtime_error(fmt::format("{} of {} cells passed", passed, cells));
  return seconds;
}

double torchrun_seconds(int world_size, int accumulation) {
  const Sandbox sandbox;
  return bench::measure(
             sandbox,
             {"torchrun", "--standalone", "--local-addr=127.0.0.1", fmt::format("--nproc-per-node={}", world_size),
              source_path("scenarios/frameworks/hf_train.py"), "--out=out",
              fmt::format("--accumulation={}", accumulation),
              fmt::format("--micro-batch={}", global_batch / world_size / accumulation)},
             {{"OMP_NUM_THREADS", "1"}, {"GLOO_SOCKET_IFNAME", "lo"}, {"ACCELERATE_USE_CPU", "true"}})
      .seconds;
}

void compare_releases(int repeats, int cells, const fs::path& folder) {
  std::vector<double> own(repeats);
  std::vector<double> other(repeats);
  for (int run = 0; run < repeats; ++run) {
    own[run] = gate_seconds(cells);
    other[run] = gate_seconds(cells, fs::absolute(folder) / "gradgate");
  }
  fmt::print("{} cells: {:.1f} s, and {:.1f} s by the other release: {:.2f} times as long.\n", cells,
             bench::median(own), bench::median(other), bench::median(own) / bench::median(other));
}

}  // namespace

int main(int argc, char** argv) try {
  const int repeats = argc > 1 ? std::max(1, std::stoi(argv[1])) : 3;
  if (argc > 3) {
    compare_releases(repeats, std::stoi(argv[2]), argv[3]);
    return 0;
  }
  double per_cell = 0;
  for (const int world_size : world_sizes) {
    std::vector<double> seconds(repeats);
    for (int run = 0; run < repeats; ++run) seconds[run] = torchrun_seconds(world_size, run % 2 == 0 ? 1 : 4);
    per_cell += bench::median(seconds) / world_sizes.size();
  }
  fmt::print("torchrun: {:.1f} s a cell, from {} for each of world size 1, 2 and 4.\n\n", per_cell,
             counted(repeats, "cell"));
  fmt::print("| cells | one torchrun a cell, s | gradgate, median of {}, s | times faster |\n|---|---|---|---|\n",
             repeats);
  for (const auto& [cells, grid] : grids) {
    if (argc > 2 && std::stoi(argv[2]) != cells) continue;
    std::vector<double> seconds(repeats);
    for (double& each : seconds) each = gate_seconds(cells);
    const double gate = bench::median(seconds);
    fmt::print("| {} | {:.0f} | {:.1f} | {:.1f} |\n", cells, per_cell * cells, gate, per_cell * cells / gate);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
