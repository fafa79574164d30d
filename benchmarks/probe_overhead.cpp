// What the Python probe adds to five steps of a pretrained model, at world size 2 and 512 tokens a rank.
// Arguments: the number of repeats (default 3), then `no-gate` to leave out the gate's verdict on that training.

#include "measure.hpp"

using namespace gradgate;
using gradgate::testing::Sandbox;
using gradgate::testing::source_path;

namespace {

std::string fetch_model(const Sandbox& sandbox) {
  for (const char* name : {"HuggingFaceTB/SmolLM2-135M-Instruct", "distilbert/distilgpt2"}) {
    const char* fetch =
        "import sys, huggingface_hub as hub; "
        "print(hub.snapshot_download(sys.argv[1], allow_patterns=['*.json', '*.txt', 'model.safetensors']))";
    const auto fetched = sandbox.run({"python", "-c", fetch, name}, {{"HF_HUB_DISABLE_TELEMETRY", "1"}});
    if (fetched.status != 0) continue;
    fmt::print("Model: {}\n\n", name);
    return split(trim(fetched.output), '\n').back();
  }
  throw std::runtime_error("neither model could be downloaded from the Hugging Face Hub");
}

struct Samples {
  std::vector<double> steps, whole, memory;
};

void compare(const char* what, const std::vector<double>& bare, const std::vector<double>& probed) {
  const double without = bench::median(bare);
  const double with = bench::median(probed);
  fmt::print("| {} | {:.1f} | {:.1f} | {:+.1f}% |\n", what, without, with, 100 * (with / without - 1));
}

void gate(const Sandbox& sandbox, const std::string& script, const std::string& model) {
  const Json scenario{
      {"version", 1},
      {"name", "pretrained"},
      {"subject", {{"command", shell_join({"python", script, "--model", model}) + " --micro-batch {micro_batch}"}}},
      {"params", {{"global_batch", 2}}},
      {"grid", {{"world_size", {2}}}},
      {"timeout", 3600}};
  bench::measure(sandbox, {"gradgate", "run", sandbox.write("pretrained.json", scenario.dump()), "--out", "out"});
  const Json cell = sandbox.json("out/report.json").at("cells").at(0);
  const Json& gradients = cell.at("metrics").at("gradients");
  fmt::print("The gate's verdict: {}, on {} tensors, with {:.0f}% of the gradients' threshold used.\n",
             cell.at("verdict").get<std::string>(), gradients.at("tensors_compared").get<int>(),
             100 * gradients.at("threshold_used").get<double>());
}

}  // namespace

int main(int argc, char** argv) try {
  const int repeats = argc > 1 ? std::max(1, std::stoi(argv[1])) : 3;
  const Sandbox sandbox;
  const std::string script = source_path("benchmarks/peers/pretrained_train.py");
  const std::string model = fetch_model(sandbox);
  const fs::path trace = sandbox.path() / "trace";

  std::array<Samples, 2> samples;
  for (int run = 0; run < 2 * repeats; ++run) {
    std::map<std::string, std::string> env{
        {"OMP_NUM_THREADS", "1"}, {"GLOO_SOCKET_IFNAME", "lo"}, {"SECONDS_FILE", "seconds"}};
    if (run % 2 == 1) {
      fs::remove_all(trace);
      env.insert({{"GRADGATE_TRACE", trace}, {"PYTHONPATH", GRADGATE_BINARY_DIR "/share/gradgate/python"}});
    }
    const auto whole = bench::measure(
        sandbox, {"torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", script, "--model", model},
        env);
    Samples& side = samples.at(run % 2);
    side.steps.push_back(std::stod(sandbox.read("seconds")));
    side.whole.push_back(whole.seconds);
    side.memory.push_back(whole.peak_megabytes);
  }

  double bytes = 0;
  for (const char* file : {"trace/rank-0.jsonl", "trace/rank-1.jsonl"}) {
    const std::string records = sandbox.read(file);
    if (!contains(records, R"({"type":"step","step":5})"))
      throw std::runtime_error("the probe did not record five steps");
    bytes += static_cast<double>(records.size());
  }
  fmt::print("| median of {} | without the probe | with it | added |\n|---|---|---|---|\n", repeats);
  compare("five steps, s", samples[0].steps, samples[1].steps);
  compare("the whole command, s", samples[0].whole, samples[1].whole);
  compare("peak memory of a rank, MiB", samples[0].memory, samples[1].memory);
  fmt::print("\nThe trace of both ranks: {:.1f} MB.\n", bytes / 1e6);
  if (argc < 3 || std::string_view(argv[2]) != "no-gate") gate(sandbox, script, model);
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
