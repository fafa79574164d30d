#include "judge/inquiry/inquiry.hpp"

#include <algorithm>

#include "judge/checks/paired/start.hpp"
#include "judge/evidence/constants.hpp"
#include "judge/inquiry/stages.hpp"
#include "judge/verdict/judge.hpp"

namespace gradgate {
namespace {

/// A loss scale well under any that overflowed, if that is why nothing could be concluded; else 0.
double safe_loss_scale(JudgedLook& seen) {
  const Judgement& judgement = seen.judgement;
  if (judgement.verdict() != Verdict::inconclusive ||
      std::ranges::count(judgement.obstacles, Pattern::loss_scale, &Obstacle::pattern) == 0 ||
      !can(seen, Capability::loss_scale))
    return 0;
  double lowest = 0;
  for (const auto& [run, side] : seen.evidence.sides()) {
    // Ranks that do not skip together have a fault, which a lower scale would hide.
    for (const auto& [number, step] : run->trace.steps) {
      if (step.skipping_ranks > 0 && std::cmp_not_equal(step.skipping_ranks, run->trace.ranks.size())) return 0;
    }
    for (const auto& change : run->trace.fact(&Facts::loss_scales)) {
      if (change.size() == 2) lowest = lowest == 0 ? change[1] : std::min(lowest, change[1]);
    }
  }
  return lowest / tuned::loss_scale_margin;
}

Criteria criteria_of(const Look& look, Criteria criteria) {
  if (look.kind == Look::Kind::reference_repeated) {
    criteria.split = false;
    criteria.world_size = criteria.data_parallel = 0;
  }
  if (look.kind == Look::Kind::reference_repeated || look.kind == Look::Kind::uninterrupted) criteria.resume_at = 0;
  if (!look.steering.chosen.in_every_step()) return criteria;
  for (const char* name : metrics_that_count_rows) {
    criteria.thresholds[name] = {Threshold::Kind::off};
    std::erase(criteria.require, name);
  }
  return criteria;
}

}  // namespace

JudgedLook Inquiry::take(Look look) {
  look.steering.loss_scale = loss_scale_;
  const auto taken = std::ranges::find(looks_, look, [](const JudgedLook& seen) { return seen.evidence.look; });
  if (taken != looks_.end()) return *taken;
  Evidence evidence = runs_(look);
  evidence.look = look;
  JudgedLook& seen = looks_.emplace_back(std::move(evidence));
  if (!Look::only_measures(look.kind)) judge_look(seen);
  if (loss_scale_ > 0 || !criteria_.can_rerun) return seen;
  loss_scale_ = safe_loss_scale(seen);
  return loss_scale_ > 0 ? take(look) : seen;
}

void Inquiry::judge_look(JudgedLook& seen) {
  Evidence& evidence = seen.evidence;
  const Criteria criteria = criteria_of(evidence.look, criteria_);
  // No threshold is needed to see that two runs start from other weights.
  if (looks_.size() == 1 && (evidence.starts_apart() || evidence.holds_other_tensors())) {
    seen.judgement = judge(evidence, criteria);
    if (gives_way_to_pinned_weights(seen, criteria)) return;
  }
  evidence.calibration = calibrate_(evidence);
  if (evidence.look.kind != Look::Kind::reference_repeated) add_other_looks(evidence);
  seen.judgement = judge(evidence, criteria);
}

void Inquiry::add_other_looks(Evidence& evidence) {
  const Evidence& first = looks_.front().evidence;
  evidence.at_first_look = {&first.reference().trace, &first.candidate->trace};
  if (evidence.pinned(Pin::noise) && !first.pinned(Pin::noise))
    evidence.with_own_noise = {&first.reference().trace, &first.candidate->trace};
  if (!criteria_.can_rerun || !start_is_in_doubt(evidence, criteria_)) return;

  const Steering& own = evidence.look.steering;
  const Steering steering{
      .pins = own.pins, .groups = own.groups, .last_step = 1, .reseed = true, .live_norms = own.live_norms};
  const Trace& reference = take({Look::Kind::reference_reseeded, steering}).evidence.reference().trace;
  if (!reference.fact(&Facts::reseeded)) return;
  evidence.reseeded_reference = &reference;
  if (!reference.fact(&Facts::own_seeds).empty() && start_is_in_doubt(evidence, criteria_))
    evidence.reseeded_candidate = &take({Look::Kind::candidate_reseeded, steering}).evidence.candidate->trace;
}

JudgedLook decide(Inquiry& inquiry) {
  const Criteria& criteria = inquiry.criteria();
  if (!criteria.can_rerun) return inquiry.take({});
  const Pins& pins = criteria.pin.from_start;
  JudgedLook seen = inquiry.take({pins.empty() ? Look::Kind::as_written : Look::Kind::pinned, {.pins = pins}});
  if (seen.evidence.references.empty()) return seen;
  if (criteria.question == Question::differs) return require_a_difference(inquiry, std::move(seen));
  for (const auto stage :
       {pin_what_differs, confirm, sharpen, look_at_own_norms, look_past_resume, look_for_cause, look_for_line})
    seen = stage(inquiry, std::move(seen));
  return seen;
}

bool can(JudgedLook& seen, Capability capability) {
  if (seen.evidence.reference().trace.can(capability) && seen.evidence.candidate->trace.can(capability)) return true;
  const auto unfit = seen.evidence.unfit_patches();
  if (const auto patch = unfit.find(std::string(name_of(capability))); patch != unfit.end()) {
    const Remark lack(Topic::look_needed_feature, capability, patch->second.target, patch->second.why);
    if (std::ranges::count(seen.judgement.lacked, lack) == 0) seen.judgement.lacked.push_back(lack);
  }
  return false;
}

JudgedLook with_proof(JudgedLook seen, Diagnosis proof) {
  seen.judgement.proofs.insert(seen.judgement.proofs.begin(), std::move(proof));
  seen.judgement.conclude();
  return seen;
}

JudgedLook with_doubt(JudgedLook seen, Harmless cause, Obstacle obstacle) {
  seen.judgement.doubts.insert(seen.judgement.doubts.begin(), {cause, std::move(obstacle)});
  seen.judgement.conclude();
  return seen;
}

}  // namespace gradgate
