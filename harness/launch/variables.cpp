#include "launch/variables.hpp"

#include <fmt/ranges.h>

#include "launch/machine.hpp"

namespace gradgate {

Environment layered(Environment under, const Environment& over) {
  for (const auto& [name, value] : over) under[name] = value;
  return under;
}

Environment subject_variables(const Job& job) {
  Environment env = inherited_environment();
  // The gate may itself run inside a launcher, or inside another gate.
  for (const auto& [name, value] : layered(rank_variables(0, 1, 0, 1), {{"MASTER_ADDR", ""}, {"MASTER_PORT", ""}}))
    env.erase(name);
  for (const char* name : probe_variable_names) env.erase(name);

  const Invocation& invocation = job.invocation;
  const bool one_machine = !is_remote(invocation);
  env.try_emplace("OMP_NUM_THREADS", "1");
  env.try_emplace("PYTHONUNBUFFERED", "1");
  if (one_machine) env.try_emplace("GLOO_SOCKET_IFNAME", "lo");
  if (one_machine && usable_gpus().empty()) env.try_emplace("ACCELERATE_USE_CPU", "true");
  if (!job.gpus.empty()) env["CUDA_VISIBLE_DEVICES"] = fmt::format("{}", fmt::join(job.gpus, ","));
  env = layered(std::move(env), invocation.env);

  const std::string probe = install_prefix() / "share/gradgate/python";
  std::string& path = env["PYTHONPATH"];
  path = path.empty() ? probe : probe + ":" + path;
  return env;
}

Environment run_variables(const Job& job) {
  Environment env{{"MASTER_ADDR", "127.0.0.1"}, {"MASTER_PORT", std::to_string(job.port)}};
  if (job.invocation.env.contains("MASTER_ADDR")) env.erase("MASTER_ADDR");
  return job.invocation.builtin ? env : layered(env, probe_variables(job.invocation.probe, job.folder.trace()));
}

Environment rank_variables(int rank, int world_size, int local_rank, int local_world_size) {
  return {{"RANK", std::to_string(rank)},
          {"WORLD_SIZE", std::to_string(world_size)},
          {"LOCAL_RANK", std::to_string(local_rank)},
          {"LOCAL_WORLD_SIZE", std::to_string(local_world_size)},
          {"GROUP_RANK", std::to_string(rank / local_world_size)},
          {"GROUP_WORLD_SIZE", std::to_string((world_size + local_world_size - 1) / local_world_size)},
          {"ROLE_NAME", "default"},
          {"ROLE_RANK", std::to_string(rank)},
          {"ROLE_WORLD_SIZE", std::to_string(world_size)},
          {"TORCHELASTIC_RUN_ID", "none"},
          {"TORCHELASTIC_RESTART_COUNT", "0"},
          {"TORCHELASTIC_MAX_RESTARTS", "0"},
          {"TORCHELASTIC_USE_AGENT_STORE", "False"}};
}

}  // namespace gradgate
