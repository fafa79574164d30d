#include "judge/devices.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string>
#include <vector>

namespace gradgate {

std::optional<Obstacle> device_trouble(const Evidence& evidence) {
  for (const Run* run : {&evidence.reference(), evidence.candidate}) {
    const auto& call = run->outcome.devices.no_cpu_form;
    if (!call || run->outcome.kind == Outcome::Kind::finished) continue;
    return Obstacle{Pattern::no_cpu_form,
                    fmt::format("{}{} needs a GPU, and the gate ran this training on the CPU. Choose the script's "
                                "plain PyTorch path, or gate it on a GPU with `device: cuda`",
                                call->name, call->source.empty() ? "" : " (" + call->source + ")"),
                    call->name};
  }
  return std::nullopt;
}

void describe_devices(const Evidence& evidence, Judgement& judgement) {
  const bool candidate_ran = !evidence.candidate->outcome.processes.empty();
  const DeviceUse& use = (candidate_ran ? *evidence.candidate : evidence.reference()).outcome.devices;
  judgement.coverage.placement = use.placement;
  judgement.coverage.replaced = use.replaced;
  if (use.placement == Placement::shared_nccl || use.placement == Placement::shared_gloo) {
    judgement.notes.emplace_back("to share GPUs, each rank was made a node of its own, so its local rank was 0");
  }
  if (use.replaced.empty()) return;
  std::vector<std::string> calls;
  calls.reserve(use.replaced.size());
  for (const auto& [name, source] : use.replaced) {
    calls.push_back(source.empty() ? name : fmt::format("{} ({})", name, source.substr(source.rfind('/') + 1)));
  }
  judgement.notes.push_back(fmt::format("the gate replaced: {}", fmt::join(calls, ", ")));
}

}  // namespace gradgate
