#include "launch/variables.hpp"

#include <fmt/ranges.h>

#include "launch/private_view.hpp"
#include "launch/trackers.hpp"
#include "view/rules.hpp"

namespace gradgate {
namespace {

/// A warm start's server has these too, since they act on what it imports: see docs/reference/trace-format.md.
Environment device_variables(const Job& job) {
  Environment env;
  if (!job.gpus.empty()) env["CUDA_VISIBLE_DEVICES"] = fmt::format("{}", fmt::join(job.gpus, ","));
  const ProbeSettings& probe = job.invocation.probe;
  if (job.invocation.builtin) return env;
  if (!job.gpus.empty()) env["GRADGATE_CLAIMED"] = env["CUDA_VISIBLE_DEVICES"];
  if (job.placement == Placement::cpu) env["CUDA_VISIBLE_DEVICES"] = "";
  if (job.placement != Placement::as_written && job.invocation.gpus == 0) {
    env["GRADGATE_DEVICE"] = name_of(job.placement);
  } else if (probe.enabled && probe.device == Device::automatic && job.invocation.gpus == 0) {
    env["GRADGATE_DEVICE"] = name_of(probe.device);
  }
  return env;
}

}  // namespace

Environment layered(Environment under, const Environment& over) {
  for (const auto& [name, value] : over) under[name] = value;
  return under;
}

Environment subject_variables(const Job& job) {
  Environment env = inherited_environment();
  // The gate may itself run inside a launcher, or inside another gate.
  for (const auto& [name, value] : layered(rank_variables({}), {{"MASTER_ADDR", ""}, {"MASTER_PORT", ""}}))
    env.erase(name);
  for (const char* name : probe_variable_names) env.erase(name);
  env.erase("GRADGATE_DEVICE");
  env.erase("GRADGATE_CLAIMED");
  env.erase("GRADGATE_PORT");

  const Invocation& invocation = job.invocation;
  const bool one_machine = !is_remote(invocation);
  env.try_emplace("OMP_NUM_THREADS", "1");
  env.try_emplace("PYTHONUNBUFFERED", "1");
  env.try_emplace("TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");  // As torchrun does: a failed collective ends its rank.
  if (one_machine) env.insert({{"GLOO_SOCKET_IFNAME", "lo"}, {"NCCL_SOCKET_IFNAME", "lo"}});
  if (job.without_gpu) env.try_emplace("ACCELERATE_USE_CPU", "true");
  env = layered(layered(std::move(env), invocation.env), device_variables(job));
  for (const auto& [name, value] : Environment{
           {"GRADGATE_WARM", job.warm_address}, {"GRADGATE_READS", job.reads}, {"GRADGATE_REVISION", job.revision}}) {
    env.erase(name);
    if (!value.empty()) env[name] = value;
  }

  add_own_paths(job, env);
  return job.view.empty() ? env : layered(std::move(env), quiet_trackers(invocation));
}

Environment run_variables(const Job& job) {
  Environment env{{"MASTER_ADDR", "127.0.0.1"}, {"MASTER_PORT", std::to_string(job.port)}};
  if (job.invocation.env.contains("MASTER_ADDR")) env.erase("MASTER_ADDR");
  if (!is_remote(job.invocation) && !job.invocation.builtin) env["GRADGATE_PORT"] = std::to_string(job.port);
  if (!job.view.empty()) env[view::folder_variable] = job.view;
  if (job.placement == Placement::cpu) env["GRADGATE_GPUS"] = std::to_string(job.invocation.world_size);
  return job.invocation.builtin ? env : layered(env, probe_variables(job.invocation.probe, job.folder.trace()));
}

Environment rank_variables(const Place& place) {
  return {{"RANK", std::to_string(place.rank)},
          {"WORLD_SIZE", std::to_string(place.world_size)},
          {"LOCAL_RANK", std::to_string(place.local_rank)},
          {"LOCAL_WORLD_SIZE", std::to_string(place.local_world_size)},
          {"GROUP_RANK", std::to_string(place.node)},
          {"GROUP_WORLD_SIZE", std::to_string(place.nodes)},
          {"ROLE_NAME", "default"},
          {"ROLE_RANK", std::to_string(place.rank)},
          {"ROLE_WORLD_SIZE", std::to_string(place.world_size)},
          {"TORCHELASTIC_RUN_ID", "none"},
          {"TORCHELASTIC_RESTART_COUNT", "0"},
          {"TORCHELASTIC_MAX_RESTARTS", "0"},
          {"TORCHELASTIC_USE_AGENT_STORE", "False"}};
}

}  // namespace gradgate
