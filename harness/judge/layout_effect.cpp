#include "judge/layout_effect.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "judge/own_rows.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// The least that any rank holds, as a share of what the reference does; nothing if either does not say.
std::optional<double> least_share_held(const Evidence& evidence, const char* what) {
  const auto least = [&](const Trace& trace) {
    std::optional<double> bytes;
    for (const auto& rank : trace.ranks) {
      const Json held = rank.facts.value("bytes", Json::object()).value(what, Json());
      if (held.is_number()) bytes = std::min(bytes.value_or(held.get<double>()), held.get<double>());
    }
    return bytes;
  };
  const auto whole = least(evidence.reference().trace);
  const auto part = least(evidence.candidate->trace);
  return whole > 0 && part ? std::optional(*part / *whole) : std::nullopt;
}

bool holds_all(const Evidence& evidence, const char* what) { return least_share_held(evidence, what) >= 0.999; }

bool every_rank_has_whole_batch(const Evidence& evidence) {
  const OwnRows candidate(evidence.candidate->trace, false);
  return candidate.groups().size() > 1 && std::ranges::max(candidate.groups()) == 0;
}

class LayoutCheck {
 public:
  LayoutCheck(const Evidence& evidence, const Criteria& criteria, Judgement& judgement)
      : evidence_(evidence), criteria_(criteria), judgement_(judgement) {}

  void check_accumulation() {
    const auto passes = evidence_.candidate->trace.most_passes();
    if (!asks_for("accumulation") || passes == 0) return;
    // A script that counts its accumulation over all ranks has fewer passes on each.
    const auto all_passes = passes * static_cast<std::size_t>(std::max(criteria_.data_parallel, 1));
    const auto unsplit = evidence_.reference().trace.most_passes();
    if (passes == 1 || (passes <= unsplit && all_passes < unsplit * size("accumulation"))) {
      ignored("accumulation",
              fmt::format("no rank made more than {} forward pass{} in a step", passes, passes == 1 ? "" : "es"));
    }
  }

  void check_sharding() {
    for (const char* axis : {"tensor_parallel", "pipeline_parallel"}) {
      if (asks_for(axis) && holds_all(evidence_, "parameters")) ignored(axis, "every rank holds all of the parameters");
    }
    if (!asks_for("zero", 0) || criteria_.data_parallel < 2) return;
    // The built-in trainer gives its peak, which is that of the stage that it resumes into if that is lower.
    const Json resumed = criteria_.params.value("resume_zero", Json());
    if (resumed == 0) return;
    if (size("zero") == 3 && resumed != 1 && resumed != 2 && holds_all(evidence_, "parameters"))
      return ignored("zero", "every rank holds all of the parameters");
    if (holds_all(evidence_, "optimizer")) return ignored("zero", "every rank holds all of the optimizer's state");
    if (size("zero") < 3 && !least_share_held(evidence_, "optimizer")) {
      judgement_.coverage.left_out.emplace_back("whether `zero` took effect, as the optimizer shows no state");
    }
  }

  void check_data_parallel() {
    if (criteria_.data_parallel < 2 || !asks_for("world_size") || !judgement_.metrics.contains(metric::samples)) return;
    if (!every_rank_has_whole_batch(evidence_)) return;
    if (!splits_weights(evidence_))
      return ignored("world_size", "every rank trained the whole model on the whole batch");
    judgement_.coverage.left_out.emplace_back("splitting the data, as every rank trained on the whole batch");
  }

 private:
  [[nodiscard]] static std::size_t size_in(const Json& params, const char* axis, std::size_t unset) {
    const Json value = params.value(axis, Json());
    return value.is_number_integer() ? value.get<std::size_t>() : unset;
  }
  [[nodiscard]] std::size_t size(const char* axis) const { return size_in(criteria_.params, axis, 0); }
  [[nodiscard]] bool asks_for(const char* axis, std::size_t unset = 1) const {
    return size(axis) > unset && size_in(criteria_.reference_params, axis, unset) == unset;
  }

  void ignored(const char* axis, const std::string& sign) {
    judgement_.obstacles.push_back(
        {Pattern::layout_ignored,
         fmt::format("the runs agree, but `{}` is {} and {}, so that layout never took effect. "
                     "Look at whether the script reads the option that sets it",
                     axis, size(axis), sign),
         axis});
  }

  const Evidence& evidence_;
  const Criteria& criteria_;
  Judgement& judgement_;
};

}  // namespace

bool splits_weights(const Evidence& evidence) { return least_share_held(evidence, "parameters").value_or(1) < 0.999; }

void check_layout(const Evidence& evidence, const Criteria& criteria, Judgement& judgement) {
  if (!criteria.split) return;
  LayoutCheck check(evidence, criteria, judgement);
  check.check_accumulation();
  check.check_sharding();
  check.check_data_parallel();
}

}  // namespace gradgate
