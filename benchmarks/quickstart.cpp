// The quickstart against PyTorch under torchrun, against the ranks' own CPU time, and at ten times its size.
// Argument: the number of repeats (default 3).

#include <fstream>
#include <functional>
#include <thread>

#include "measure.hpp"

using namespace gradgate;
using gradgate::testing::Sandbox;
using gradgate::testing::source_path;

namespace {

struct GateRun {
  double seconds = 0;
  double limit_seconds = 0;  ///< The CPU time that the ranks spent training, over the cores.
  double own_megabytes = 0;
};

double training_cpu_seconds(const fs::path& out) {
  double seconds = 0;
  for (const auto& entry : fs::recursive_directory_iterator(out)) {
    if (entry.path().extension() != ".jsonl") continue;
    for (const auto& line : split(read_tail(entry.path(), 1000), '\n')) {
      if (contains(line, "\"cpu_seconds\"")) seconds += Json::parse(line).at("value").get<double>();
    }
  }
  return seconds;
}

double peak_megabytes(const fs::path& pid_file) {
  std::string pid;
  std::ifstream(pid_file) >> pid;
  std::ifstream status("/proc/" + pid + "/status");
  for (std::string word; status >> word;) {
    if (word == "VmHWM:" && status >> word) return std::stod(word) / 1024;
  }
  return 0;
}

GateRun gate(const std::string& scenario, const std::string& flags = "") {
  const Sandbox sandbox;
  sandbox.write("grid.yaml", scenario);
  GateRun run;
  {
    const std::jthread gauge([&](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
        run.own_megabytes = std::max(run.own_megabytes, peak_megabytes(sandbox.path() / "pid"));
      }
    });
    run.seconds =
        bench::measure(sandbox, {"sh", "-c", "echo $$ > pid; exec gradgate run grid.yaml --out out " + flags}).seconds;
  }
  const double cores = sandbox.json("out/report.json").at("environment").at("cores");
  run.limit_seconds = training_cpu_seconds(sandbox.path() / "out") / cores;
  return run;
}

double torchrun(const Sandbox& sandbox, int world_size, const std::vector<std::string>& cells) {
  std::vector<std::string> command{"torchrun", "--standalone", "--local-addr=127.0.0.1",
                                   fmt::format("--nproc-per-node={}", world_size),
                                   source_path("benchmarks/peers/data_parallel.py")};
  command.insert(command.end(), cells.begin(), cells.end());
  return bench::measure(sandbox, command, {{"OMP_NUM_THREADS", "1"}, {"GLOO_SOCKET_IFNAME", "lo"}}).seconds;
}

/// The quickstart's healthy cells, for so many seeds.
std::string seeded_grid(int seeds) {
  std::string list = "0";
  for (int seed = 1; seed < seeds; ++seed) list += fmt::format(", {}", seed);
  return fmt::format(R"(version: 1
subject: builtin
params: {{global_batch: 16, steps: 10}}
grid: {{seed: [{}], world_size: [1, 2, 4], accumulation: [1, 2, 4], loss: [model, custom], zero: [0, 1, 2, 3]}}
)",
                     list);
}

}  // namespace

int main(int argc, char** argv) try {
  const int repeats = argc > 1 ? std::max(1, std::stoi(argv[1])) : 3;
  const std::string quickstart = read_file(source_path("scenarios/quickstart.yaml"));
  const std::vector<std::string> cells{"1:model", "1:custom", "2:model", "2:custom", "4:model", "4:custom"};
  std::map<std::string, std::vector<double>> samples;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const Sandbox sandbox;
    double looped = 0;
    double one_by_one = 0;
    for (const int world_size : {1, 2, 4}) {
      looped += torchrun(sandbox, world_size, cells);
      one_by_one +=
          static_cast<double>(cells.size()) * torchrun(sandbox, world_size, {cells[(2 * repeat + 2) % cells.size()]});
    }
    samples["looped"].push_back(looped);
    samples["one by one"].push_back(one_by_one);
    samples["data parallel"].push_back(gate(seeded_grid(1), "--only zero=0").seconds);
    const GateRun whole = gate(quickstart);
    samples["whole"].push_back(whole.seconds);
    samples["limit"].push_back(whole.limit_seconds);
  }
  const auto median = [&](const char* name) { return bench::median(samples.at(name)); };
  fmt::print("Medians of {}. For one torchrun a cell, one cell of each world size is timed and counts for six.\n\n",
             repeats);
  fmt::print("| work | gradgate, s | against | s | ratio |\n|---|---|---|---|---|\n");
  for (const auto& [peer, name] :
       {std::pair{"one by one", "one torchrun a cell"}, std::pair{"looped", "one torchrun a world size"}}) {
    fmt::print("| 18 data-parallel cells | {:.1f} | {} | {:.1f} | {:.1f}× faster |\n", median("data parallel"), name,
               median(peer), median(peer) / median("data parallel"));
  }
  fmt::print("| the whole quickstart | {:.1f} | the ranks' CPU time / cores | {:.1f} | {:.2f}× the limit |\n\n",
             median("whole"), median("limit"), median("whole") / median("limit"));

  fmt::print("| size, one run each | s | times the usual | the gate's own peak, MB |\n|---|---|---|---|\n");
  const GateRun usual = gate(seeded_grid(1));
  const auto row = [&](const char* name, const GateRun& run) {
    fmt::print("| {} | {:.1f} | {:.1f} | {:.0f} |\n", name, run.seconds, run.seconds / usual.seconds,
               run.own_megabytes);
  };
  row("72 cells of 10 steps", usual);
  row("720 cells", gate(seeded_grid(10)));
  row("100 steps", gate(seeded_grid(1), "--set steps=100"));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
