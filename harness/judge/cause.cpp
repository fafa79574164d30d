#include <algorithm>

#include "judge/coupling.hpp"
#include "judge/defaults.hpp"
#include "judge/expectation.hpp"
#include "judge/inquiry.hpp"
#include "judge/locating.hpp"
#include "judge/rows.hpp"
#include "judge/tensor_math.hpp"
#include "judge/weighing.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// Whether the gradients are the first thing to differ, in a way that tells nothing by itself.
bool wants_a_cause(const Sighting& seen, const Criteria& criteria) {
  const Judgement& judgement = seen.judgement;
  if (judgement.verdict != Verdict::mismatch || judgement.leading_proof() != nullptr) return false;
  if (!judgement.diverges_first(metric::gradients) || !judgement.bad_tensors.contains(metric::gradients)) return false;
  if (judgement.diverges_first(metric::samples) || judgement.diverges_first(metric::replicas)) return false;
  // Only the Python probe can study a step, and only it names a Python among its versions.
  for (const Run* run : {&seen.evidence.reference(), seen.evidence.candidate}) {
    if (!run->trace.fact("versions").contains("python")) return false;
  }
  const auto step = judgement.first_divergence->step;
  if (criteria.resume_at > 0 && criteria.resume_at < step) return false;

  const Tensors& reference = step_of(seen.evidence.reference().trace, step).gradients;
  const Tensors& candidate = step_of(seen.evidence.candidate->trace, step).gradients;
  const auto& wrong = judgement.bad_tensors.at(metric::gradients);
  if (std::ranges::all_of(wrong, [&](const auto& name) { return tensor_of(candidate, name).norm == 0; })) return false;
  return 2 * wrong.size() <= reference.size() ||
         !common_factor(candidate, reference, judgement.gradient_tolerance.at(step));
}

/// In 16 bits, a study cannot tell a few percent on one tensor from other weights on the micro-batches.
bool is_one_stretched_tensor(const Sighting& seen) {
  const auto step = seen.judgement.first_divergence->step;
  const auto& wrong = seen.judgement.bad_tensors.at(metric::gradients);
  return is_low(seen.judgement.precision) && wrong.size() == 1 &&
         own_factor(step_of(seen.evidence.candidate->trace, step).gradients,
                    step_of(seen.evidence.reference().trace, step).gradients, wrong.front());
}

/// A difference that no loss can cause, and that the look with the same rows may not repeat.
std::optional<Divergence> beside_the_loss(const Judgement& judgement) {
  if (!judgement.proofs.empty()) return Divergence{judgement.proofs.front().step, judgement.proofs.front().metric};
  for (const auto& [name, report] : judgement.metrics) {
    const auto step = report.first_bad_step.value_or(0);
    if (failed(report) && metric::define(name).exact)
      return Divergence{.step = step, .metric = name, .ratio = judgement.ratio(name, step)};
  }
  return std::nullopt;
}

class CauseSearch {
 public:
  CauseSearch(Inquiry& inquiry, Sighting seen)
      : inquiry_(inquiry),
        seen_(std::move(seen)),
        groups_(row_groups(seen_.evidence, inquiry.criteria())),
        is_control_(is_caught_control(inquiry.criteria().expectation, seen_.judgement)) {}

  Sighting run() && {
    const auto study = study_step(inquiry_, seen_, groups_);
    if (!study) {
      seen_.judgement.notes.emplace_back(
          "no cause was looked for, as the runs failed or did not repeat when that step was studied");
      return std::move(seen_);
    }
    if (is_one_stretched_tensor(seen_)) return with_owner_of_tensor(*study);
    CauseReport& cause = seen_.judgement.cause.emplace(CauseReport{.step = study->step, .error = study->error()});
    cause.weighing = weigh_micro_batches(*study);
    if (cause.weighing) return std::move(seen_);

    const Search search = locate(*study);
    cause.location = search.location;
    const bool in_the_loss = !cause.location || cause.location->seen == Location::Seen::part_gradient;
    cause.weighing = weigh_terms(*study);
    if (cause.weighing && in_the_loss) cause.location.reset();
    if (cause.weighing || !search.outputs_agree) return std::move(seen_);
    if (in_the_loss) cause.gather = gather_without_gradient(*study);
    return try_coupling(*study);
  }

 private:
  Sighting with_owner_of_tensor(const StudiedStep& study) {
    const auto location = locate(study).location;
    if (location && location->seen == Location::Seen::weight_gradient)
      seen_.judgement.cause = CauseReport{.step = study.step, .error = study.error(), .location = location};
    return std::move(seen_);
  }

  Sighting try_coupling(const StudiedStep& study) {
    const auto& location = seen_.judgement.cause->location;
    Replay replay = replay_micro_batch(inquiry_, study, location);
    if (replay.rows) return settle(look_with_same_rows(inquiry_, study, *replay.rows));
    // KTO's baseline is taken on further rows, which its trainer pairs up by the size of a micro-batch.
    const bool other_side_rows = study.reference.trace->fact("eval_rows") != study.candidate.trace->fact("eval_rows");
    if (other_side_rows && !study.steering.pins.contains(Pin::samples)) {
      const auto pinned = study_step(inquiry_, seen_, groups_, Pin::samples);
      if (pinned) replay = replay_micro_batch(inquiry_, *pinned, location);
      if (replay.rows) return settle(look_with_same_rows(inquiry_, *pinned, *replay.rows));
    }
    if (replay.was_tried) seen_.judgement.cause->coupling = Coupling::refuted;
    return std::move(seen_);
  }

  /// The cell computes its micro-batch as the reference does. What is left to ask is whether that is all.
  Sighting settle(std::optional<Sighting> same_rows) {
    Judgement& judgement = seen_.judgement;
    CauseReport& cause = *judgement.cause;
    cause.gather.clear();
    if (same_rows && same_rows->judgement.verdict == Verdict::mismatch)
      return with_more_than_coupling(*std::move(same_rows));
    cause.coupling = same_rows ? Coupling::shown : Coupling::unproven;
    const auto other = beside_the_loss(judgement);
    if (is_control_) {
      if (same_rows && !other) {
        judgement.warnings.emplace_back(
            "this control fails only because its loss depends on which rows share a micro-batch; with the same rows in "
            "each it passes");
      }
    } else if (other) {
      judgement.first_divergence = other;
    } else if (same_rows && inquiry_.criteria().coupled == Coupled::accept) {
      same_rows->judgement.cause = cause;
      return *std::move(same_rows);
    } else {
      judgement.verdict = Verdict::inconclusive;
      judgement.obstacles = {{.pattern = Pattern::coupled}};
    }
    return std::move(seen_);
  }

  /// With the same rows the coupling is gone, so what differs there is the bug alone.
  Sighting with_more_than_coupling(Sighting same_rows) {
    seen_.judgement.cause->coupling = Coupling::not_alone;
    if (is_control_ && !is_caught_control(inquiry_.criteria().expectation, same_rows.judgement))
      return std::move(seen_);
    CauseReport cause{.step = same_rows.judgement.first_divergence->step, .coupling = Coupling::not_alone};
    const auto study =
        wants_a_cause(same_rows, inquiry_.criteria()) ? study_step(inquiry_, same_rows, groups_) : std::nullopt;
    if (study) {
      cause.error = study->error();
      cause.location = locate(*study).location;
    }
    same_rows.judgement.cause = std::move(cause);
    return same_rows;
  }

  Inquiry& inquiry_;
  Sighting seen_;
  std::vector<int> groups_;
  bool is_control_;  ///< It keeps the verdict that it was written for, and only gains an explanation.
};

}  // namespace

Sighting look_for_cause(Inquiry& inquiry, Sighting seen) {
  if (!wants_a_cause(seen, inquiry.criteria())) return seen;
  return CauseSearch(inquiry, std::move(seen)).run();
}

}  // namespace gradgate
