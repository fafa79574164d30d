#include "judge/resume.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "judge/defaults.hpp"
#include "judge/noise.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

bool is_as_stored(const Tensor& restored, const Tensor& before) {
  const double rounding = 4 * least_drift(std::max(restored.dtype, before.dtype)) * before.norm;
  return before.elements == restored.elements && restored.sketch.minus(before.sketch).norm() <= rounding;
}

/// The restored weights that are not those which the candidate had after this step.
std::vector<std::string> weights_unlike(const Start& start, const Step& step) {
  std::vector<std::string> names;
  for (const auto& [name, restored] : start.restored.parameters) {
    const Tensor& before = tensor_of(step.parameters, name);
    if (!restored.whole || !before.whole || before.elements == 0 || before.differing_ranks) continue;
    if (!is_as_stored(restored, before) && !is_as_stored(restored, tensor_of(step.final_parameters, name)))
      names.push_back(name);
  }
  return names;
}

/// The latest step before the start whose weights it has.
std::optional<std::int64_t> restored_step(const Trace& trace, const Start& start) {
  for (auto step = start.first_step - 1; step >= 0; --step) {
    if (weights_unlike(start, step_of(trace, step)).empty()) return step;
  }
  return std::nullopt;
}

/// Whether the probe looked for a new file after the step, on some rank, and no rank found one.
bool wrote_no_checkpoint(const Trace& trace) {
  const auto says = [&](bool answer) {
    return std::ranges::any_of(
        trace.ranks, [&](const RankTrace& rank) { return rank.facts.value("checkpoint_written", Json()) == answer; });
  };
  return says(false) && !says(true);
}

std::optional<double> loss_scale_at(const Trace& trace, std::int64_t step) {
  std::optional<double> scale;
  for (const Json& change : trace.fact("loss_scales")) {
    if (change.is_array() && change.size() == 2 && change[0] <= step && change[1].is_number())
      scale = change[1].get<double>();
  }
  return scale;
}

/// What one start lost of the one before.
class Losses {
 public:
  Losses(const Evidence& evidence, const Start& before, const Start& start)
      : reference_(evidence.reference().trace),
        candidate_(evidence.candidate->trace),
        before_(before),
        start_(start),
        last_(start.first_step - 1) {}

  [[nodiscard]] std::optional<Diagnosis> first() const {
    for (const auto loss : {&Losses::weights, &Losses::optimizer, &Losses::buffers, &Losses::loss_scale}) {
      if (auto found = (this->*loss)()) return found;
    }
    return std::nullopt;
  }

 private:
  [[nodiscard]] Diagnosis lost(Clue clue, std::vector<std::string> tensors = {}, std::size_t total = 0) const {
    return {.pattern = Pattern::resume,
            .clues = {clue},
            .step = start_.first_step,
            .metric = resume_metric,
            .tensors = std::move(tensors),
            .tensors_in_all = static_cast<std::int64_t>(total),
            .at_resume = true,
            .subject = std::string(name_of(clue)),
            .figures = {{"resume_at", last_}}};
  }

  [[nodiscard]] std::optional<Diagnosis> weights() const {
    auto wrong = weights_unlike(start_, step_of(candidate_, last_));
    if (wrong.empty()) return std::nullopt;
    const auto step = restored_step(candidate_, start_);
    Diagnosis found = lost(!step        ? Clue::weights_lost
                           : *step == 0 ? Clue::starts_anew
                                        : Clue::older_checkpoint,
                           std::move(wrong), start_.restored.parameters.size());
    found.figures["earlier"] = static_cast<double>(step.value_or(0));
    return found;
  }

  /// Those that have moved, and are back where the training began. Any other change shows against the reference.
  [[nodiscard]] std::optional<Diagnosis> buffers() const {
    std::vector<std::string> wrong;
    const Tensors& before = step_of(candidate_, last_).buffers;
    for (const auto& [name, tensor] : before) {
      const Tensor& restored = tensor_of(start_.restored.buffers, name);
      const Tensor& initial = tensor_of(step_of(candidate_, 0).buffers, name);
      if (restored.whole && tensor.whole && !is_as_stored(restored, tensor) && restored.elements > 0 &&
          is_as_stored(restored, initial))
        wrong.push_back(name);
    }
    if (wrong.empty()) return std::nullopt;
    return lost(Clue::buffers_lost, std::move(wrong), before.size());
  }

  [[nodiscard]] static std::optional<Clue> state_lost(const Json& kept, const Json& restored) {
    const Json moments = restored.value("moments", Json::array());
    const Json due = kept.value("moments", Json::array());
    const auto count = kept.value("count", 0);
    const auto is_lost = [&](const Json& name) { return std::ranges::find(moments, name) == moments.end(); };
    if (std::ranges::any_of(due, is_lost) || (count > 0 && restored.value("count", 0) == 0 && moments.empty()))
      return Clue::optimizer_lost;
    return restored.value("count", 0) == count ? std::nullopt : std::optional(Clue::count_lost);
  }

  /// Ranks hold other shards after a change of the world size, and one may hold only zeros, so all must agree.
  [[nodiscard]] std::optional<Diagnosis> optimizer() const {
    std::optional<Diagnosis> found;
    for (std::size_t rank = 0; rank < std::min(before_.facts.size(), start_.facts.size()); ++rank) {
      const Json kept = before_.facts[rank].value("optimizers", Json::object());
      const Json states = kept.value("states", Json::array());
      const Json restored = start_.facts[rank].value("restored_optimizers", Json::array());
      if (kept.value("step", Json()) != last_ || states.size() != restored.size()) return std::nullopt;
      bool has_lost = false;
      for (std::size_t i = 0; i < states.size() && !has_lost; ++i) {
        const auto clue = state_lost(states[i], restored[i]);
        has_lost = clue.has_value();
        if (!clue || found) continue;
        found = lost(*clue);
        found->words["optimizer"] = restored[i].value("name", "the optimizer");
        found->figures.insert({{"count", restored[i].value("count", 0)}, {"kept_count", states[i].value("count", 0)}});
      }
      if (!has_lost) return std::nullopt;
    }
    return found;
  }

  /// Two scalers that were level, and skipped the same steps, have no reason to part.
  [[nodiscard]] std::optional<Diagnosis> loss_scale() const {
    for (auto step = last_; step < std::min(reference_.last_step(), candidate_.last_step()); ++step) {
      const bool skips_alike =
          (step_of(reference_, step).skipping_ranks > 0) == (step_of(candidate_, step).skipping_ranks > 0);
      const auto ours = loss_scale_at(reference_, step + 1);
      const auto theirs = loss_scale_at(candidate_, step + 1);
      if (!skips_alike || !ours || !theirs || loss_scale_at(reference_, step) != loss_scale_at(candidate_, step)) break;
      if (ours == theirs) continue;
      Diagnosis found = lost(Clue::loss_scale_lost);
      found.step = step + 1;
      found.figures.insert({{"scale", *theirs}, {"reference_scale", *ours}});
      return found;
    }
    return std::nullopt;
  }

  const Trace& reference_;
  const Trace& candidate_;
  const Start& before_;
  const Start& start_;
  std::int64_t last_;
};

bool lost_random_state(const Evidence& evidence, const Start& before, const Start& start) {
  if (evidence.pinned(Pin::noise) || before.world_size != start.world_size) return false;
  if (!first_place(evidence, "dropout") && !first_place(evidence, "random")) return false;
  const Json stopped = before.facts.front().value("stopped_random", Json());
  return !stopped.is_null() && stopped != start.facts.front().value("restored_random", stopped);
}

std::optional<Obstacle> ungrouped_start(const Trace& trace, const Criteria& criteria) {
  const Json resumed_size = criteria.params.value("resume_world_size", Json());
  for (const Start& start : trace.starts) {
    const bool resized = start.first_step > 1 && resumed_size.is_number_integer() && resumed_size > 0;
    const int due = resized                   ? resumed_size.get<int>()
                    : criteria.world_size > 0 ? criteria.world_size
                                              : start.world_size;
    const Json joined = start.facts.front().value("group_size", Json(start.world_size));
    if (joined == due && std::cmp_equal(start.facts.size(), due)) continue;
    return Obstacle{Pattern::no_group,
                    fmt::format("`{}` is {}, but from step {} the training ran in a group of {}, of which {} wrote a "
                                "trace. Look at how the command starts its ranks",
                                resized ? "resume_world_size" : "world_size", due, start.first_step, dump_json(joined),
                                start.facts.size())};
  }
  return std::nullopt;
}

}  // namespace

const Start* resume_before(const Trace& candidate, const Trace& reference, std::int64_t step) {
  for (const Start& start : std::views::reverse(candidate.starts)) {
    const bool is_shared = std::ranges::count(reference.starts, start.first_step, &Start::first_step) > 0;
    if (start.first_step > 1 && start.first_step <= step && !is_shared) return &start;
  }
  return nullptr;
}

std::optional<Obstacle> resume_trouble(const Evidence& evidence, const Criteria& criteria) {
  const Run& run = *evidence.candidate;
  const Trace& trace = run.trace;
  const bool finished = run.outcome.kind == Outcome::Kind::finished;
  if (auto trouble = finished ? ungrouped_start(trace, criteria) : std::nullopt) return trouble;
  const auto step = criteria.resume_at;
  const bool restarted = run.outcome.first_step > 1 || !trace.starts.empty();
  if (step == 0 || (!restarted && !finished)) return std::nullopt;
  const auto trouble = [](std::string reason, const char* subject) {
    return Obstacle{Pattern::not_resumed, std::move(reason), subject};
  };

  const Run& reference = evidence.reference();
  const auto steps = reference.trace.last_step() > 0 ? reference.trace.last_step() : last_training_step(reference.log);
  if (steps <= step) {
    return trouble(fmt::format("`resume_at` is {}, but the training ends at step {}, so no step follows the resume. "
                               "Lower `resume_at`",
                               step, steps),
                   "late");
  }
  if (!restarted && trace.last_step() > 0 && trace.last_step() < step) return std::nullopt;  // It lacks steps.
  if (!restarted) {
    return trouble(fmt::format("the training went on past step {}, so it never resumed. Only the Python probe can end "
                               "it there: pass {{resume_at}} to any other, for it to save and stop by itself",
                               step),
                   "unstopped");
  }
  const bool has_weights =
      !trace.starts.empty() && restored_step(trace, trace.starts[1]) == trace.starts[1].first_step - 1;
  if (has_weights || !wrote_no_checkpoint(trace) || (trace.starts.empty() && trace.last_step() > step))
    return std::nullopt;
  return trouble(fmt::format("the training wrote no checkpoint under {{out}} after step {}, so there was none of that "
                             "step to resume from. Make it save there, or set `resume_at` to a step at which it does",
                             step),
                 "unsaved");
}

void judge_resumes(const Evidence& evidence, Judgement& judgement) {
  const Run& run = *evidence.candidate;
  const Trace& reference = evidence.reference().trace;
  if (run.outcome.first_step > 1 && run.outcome.kind != Outcome::Kind::finished) {
    judgement.warnings.push_back(fmt::format(
        "it ran well up to step {}, and failed after the gate had started it again", run.outcome.first_step - 1));
  }
  const auto& starts = run.trace.starts;
  for (std::size_t i = 1; i < starts.size(); ++i) {
    const Start& start = starts[i];
    judgement.notes.push_back(fmt::format("the candidate resumed after step {}, with a world size of {}",
                                          start.first_step - 1, start.world_size));
    // A reference that starts again at the same step does so by design, as from one stage of a training to the next.
    if (resume_before(run.trace, reference, start.first_step) != &start) continue;
    if (auto lost = Losses(evidence, starts[i - 1], start).first()) judgement.proofs.push_back(*std::move(lost));
    if (lost_random_state(evidence, starts[i - 1], start)) judgement.warnings.emplace_back(random_state_warning);
  }
  for (Diagnosis& proof : judgement.proofs) {
    const Start* start = resume_before(run.trace, reference, proof.step);
    if (proof.metric != metric::samples || start == nullptr || start->first_step != proof.step) continue;
    if (auto lost = rows_lost(run.trace, reference); lost && lost->step == proof.step) proof = *std::move(lost);
  }
}

}  // namespace gradgate
