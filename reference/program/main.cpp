#include <torch/version.h>
#include <unistd.h>

#include <iostream>

#include "common/error.hpp"
#include "common/files.hpp"
#include "gate_connection.hpp"
#include "job.hpp"
#include "options/builtin.hpp"
#include "options/parse.hpp"

namespace gradgate::builtin {
namespace {

constexpr const char* usage = R"(The built-in trainer of gradgate. A scenario with `subject: builtin` starts it for you.

  mpirun -n W gradgate-trainer JOB.json...     run jobs, each {"params": {"world_size": W}, "trace": FOLDER}
  mpirun -n W gradgate-trainer --serve SOCKET  run the jobs that the gate sends
  gradgate-trainer --about                     print versions and capabilities, as JSON
)";

Job parse_job(const std::string& text) {
  try {
    const Json json = Json::parse(text);
    const Json params = json.value("params", Json::object());
    Job job{parse_options(params), skip_reason(params), Recorder::Settings::from_environment()};
    job.recording.folder = json.value("trace", job.recording.folder);
    job.recording.nudge = json.value("nudge", job.recording.nudge);
    job.recording.nudge_seed = json.value("nudge_seed", job.recording.nudge_seed);
    job.recording.keep_weights = json.value("keep_weights", job.recording.keep_weights);
    job.recording.take_weights = json.value("take_weights", job.recording.take_weights);
    job.logs = json.value("logs", "");
    job.out = json.value("out", ".");
    return job;
  } catch (const Json::exception& error) {
    throw InputError(std::string("the job is not valid: ") + error.what());
  }
}

void serve(const std::string& socket_name) {
  const World world;
  GateConnection gate(socket_name);
  Json answer{{"rank", world.rank()}, {"pid", getpid()}};
  while (gate.send_line(dump_json(answer))) {
    const std::optional<std::string> line = gate.read_line();
    if (!line) break;
    run_job(parse_job(*line), world);
    answer = {{"done", true}};
  }
}

Json about() {
  Json versions = backend_versions();
  versions["gradgate"] = GRADGATE_VERSION;
  versions["torch"] = TORCH_VERSION;
  return {{"version", 1},
          {"versions", versions},
          {"cuda", libtorch_has_cuda()},
          {"nccl", versions.contains("nccl")},
          {"gpus", gpu_count()}};
}

int run_program(const std::vector<std::string>& args) {
  if (args.size() == 2 && args[0] == "--serve") {
    serve(args[1]);
  } else if (args == std::vector<std::string>{"--about"}) {
    std::cout << dump_json(about(), 2) << '\n';
  } else if (args == std::vector<std::string>{"--help"}) {
    std::cout << usage;
  } else if (!args.empty() && !args[0].starts_with('-')) {
    std::vector<Job> jobs;
    jobs.reserve(args.size());
    for (const std::string& path : args) jobs.push_back(parse_job(read_file(path)));
    const World world;
    for (const Job& job : jobs) run_job(job, world);
  } else {
    std::cerr << usage;
    return 2;
  }
  return 0;
}

}  // namespace
}  // namespace gradgate::builtin

int main(int argc, char** argv) {
  try {
    return gradgate::builtin::run_program({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "gradgate-trainer: " << error.what() << '\n';
    return 2;
  }
}
