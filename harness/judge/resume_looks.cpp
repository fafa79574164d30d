#include <algorithm>

#include "judge/own_rows.hpp"
#include "judge/resume.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

bool starts_with_other_rows(const Trace& one, const Trace& other) {
  const bool by_index = OwnRows::has_indices(one) && OwnRows::has_indices(other);
  return compare_samples(OwnRows(one, by_index).rows(1), OwnRows(other, by_index).rows(1)).wrong() > 0;
}

Sighting proven_by(Sighting seen, Diagnosis proof) {
  Judgement& judgement = seen.judgement;
  judgement.verdict = Verdict::mismatch;
  judgement.obstacles.clear();
  judgement.first_divergence = {.step = proof.step, .metric = proof.metric};
  judgement.proofs.insert(judgement.proofs.begin(), std::move(proof));
  return seen;
}

/// With its rows pinned, a script trains well whatever place in its data it resumed from.
Sighting look_behind_pins(Inquiry& inquiry, Sighting seen) {
  Sighting plain = inquiry.take({});
  const Trace& resumed = plain.evidence.candidate->trace;
  const Diagnosis* proof = plain.judgement.leading_proof();
  if (proof != nullptr && proof->pattern == Pattern::resume) return plain;
  if (std::ranges::count(plain.judgement.warnings, random_state_warning) > 0)
    seen.judgement.warnings.emplace_back(random_state_warning);
  if (!seen.evidence.pinned(Pin::samples) || inquiry.criteria().is_off(metric::samples)) return seen;
  if (!starts_with_other_rows(seen.evidence.candidate->trace, seen.evidence.reference().trace)) return seen;

  auto& left_out = seen.judgement.coverage.left_out;
  if (resumed.starts.empty() || resumed.starts.front().world_size != resumed.starts.back().world_size) {
    left_out.emplace_back("the place in the data after the resume, as the rows follow the layout");
    return seen;
  }
  const Trace& whole = inquiry.take({Look::Kind::uninterrupted}).evidence.candidate->trace;
  if (starts_with_other_rows(resumed, whole)) {
    left_out.emplace_back("the place in the data after the resume, as the rows differ from run to run");
  } else if (auto lost = rows_lost(resumed, whole)) {
    return proven_by(std::move(seen), *std::move(lost));
  }
  return seen;
}

/// A fault of the layout may happen to show only after the step of the resume.
Sighting tell_from_layout(Inquiry& inquiry, Sighting seen) {
  const Divergence first = *seen.judgement.first_divergence;
  if (first.step <= inquiry.criteria().resume_at || first.metric == resume_metric || first.metric == metric::saved)
    return seen;
  Sighting whole = inquiry.take({Look::Kind::uninterrupted, seen.evidence.look.steering});
  if (whole.judgement.verdict == Verdict::mismatch && whole.judgement.first_divergence->step <= first.step) {
    whole.judgement.notes.emplace_back("this layout fails without the resume too, and that run is the one shown");
    return whole;
  }
  if (whole.judgement.verdict != Verdict::pass) return seen;
  seen.judgement.passes_uninterrupted = true;
  auto lost = rows_lost(seen.evidence.candidate->trace, whole.evidence.candidate->trace);
  return lost && lost->step == first.step ? proven_by(std::move(seen), *std::move(lost)) : seen;
}

}  // namespace

Sighting look_past_resume(Inquiry& inquiry, Sighting seen) {
  if (inquiry.criteria().resume_at == 0) return seen;
  if (seen.judgement.verdict == Verdict::mismatch) return tell_from_layout(inquiry, std::move(seen));
  if (seen.judgement.verdict != Verdict::pass || seen.evidence.look.steering.pins.empty()) return seen;
  return look_behind_pins(inquiry, std::move(seen));
}

}  // namespace gradgate
