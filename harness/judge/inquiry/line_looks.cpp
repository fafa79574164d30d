#include <algorithm>

#include "judge/cause/following.hpp"
#include "judge/cause/makings.hpp"
#include "judge/cause/numbers.hpp"
#include "judge/cause/silent_lines.hpp"
#include "judge/evidence/constants.hpp"
#include "judge/evidence/tensor_math.hpp"
#include "judge/inquiry/stages.hpp"

namespace gradgate {
namespace {

bool is_of_the_rate(const Judgement& judgement) {
  const Diagnosis* const proof = judgement.leading_proof();
  return judgement.diverges_first(metric::learning_rate) || (proof != nullptr && proof->pattern == Pattern::schedule);
}

bool can_follow(std::int64_t step, const Criteria& criteria) {
  return step > 0 && (criteria.resume_at == 0 || step <= criteria.resume_at);
}

Look followed_look(const JudgedLook& seen, std::int64_t step, Follow how_far) {
  Look look = variant_of(seen, Look::Kind::followed);
  look.steering.lock_step = look.steering.lock_step && step > 1;
  look.steering.last_step = step;
  look.steering.follow = how_far;
  return look;
}

/// The numbers that both runs compute up to this step's update.
std::optional<NumberWalk> follow_numbers(Inquiry& inquiry, JudgedLook& seen, std::int64_t step) {
  if (!can_follow(step, inquiry.criteria()) || !can(seen, Capability::follow)) return std::nullopt;
  const Evidence evidence = inquiry.take(followed_look(seen, step, Follow::gradients)).evidence;
  const Diagnosis* const proof = seen.judgement.leading_proof();
  const auto rank = static_cast<std::size_t>(proof != nullptr ? proof->rank.value_or(0) : 0);
  const auto has_numbers = [](const Trace& trace, std::size_t at) {
    return at < trace.ranks.size() && !trace.ranks[at].study.uses.empty();
  };
  if (!has_numbers(evidence.reference().trace, 0) || !has_numbers(evidence.candidate->trace, rank)) return std::nullopt;
  return NumberWalk(evidence.reference().trace, evidence.candidate->trace, step, rank);
}

std::optional<Source> line_of_option(Inquiry& inquiry, JudgedLook& seen, const Diagnosis& proof) {
  const auto numbers = proof.words.contains("option") ? follow_numbers(inquiry, seen, 1) : std::nullopt;
  const auto source = numbers ? numbers->from_option(proof.subject) : std::nullopt;
  return source ? source : source_of_options(proof, seen.evidence.reference().trace, seen.evidence.candidate->trace);
}

std::optional<Source> line_of_rate(Inquiry& inquiry, JudgedLook& seen) {
  const auto numbers = follow_numbers(inquiry, seen, seen.judgement.first_divergence.value().step);
  if (!numbers) return std::nullopt;
  const auto source = numbers->from_option("lr");
  return source ? source : numbers->where_rate_is_set();
}

std::optional<Source> line_of_start(Inquiry& inquiry, JudgedLook& seen, const Diagnosis& proof) {
  if (proof.tensors.empty() || !can(seen, Capability::follow)) return std::nullopt;
  const Evidence evidence = inquiry.take(followed_look(seen, 1, Follow::gradients)).evidence;
  return source_of_start(proof.tensors.front(), evidence.reference().trace, evidence.candidate->trace);
}

/// The slip of a loop that would lead to this first difference.
std::optional<Source::Seen> slip_to_suspect(const JudgedLook& seen) {
  const Judgement& judgement = seen.judgement;
  if (is_of_the_rate(judgement)) return Source::Seen::scheduler;
  if (judgement.leading_proof() != nullptr) return std::nullopt;
  const auto step = judgement.first_divergence.value().step;
  if (step == 0 && judgement.diverges_first(metric::replicas)) return Source::Seen::unshared;
  const Tensors& gradients = step_of(seen.evidence.candidate->trace, step).gradients;
  const auto is_unreduced = [](const auto& entry) { return entry.second.differing_ranks.has_value(); };
  if (2 * std::ranges::count_if(gradients, is_unreduced) > std::ssize(gradients)) return Source::Seen::unsynced;
  if (!judgement.diverges_first(metric::gradients)) return std::nullopt;
  if (judgement.cause && judgement.cause->weighing && judgement.cause->weighing->form == Weighing::Form::dropped)
    return Source::Seen::cleared;
  return step == 2 ? std::optional(Source::Seen::kept) : std::nullopt;
}

/// The step to follow, unless the runs differ in something that no operator of that step makes.
std::optional<std::int64_t> step_to_follow(const Judgement& judgement, const Criteria& criteria) {
  const Divergence& first = judgement.first_divergence.value();
  std::optional<std::int64_t> step;
  if (const Diagnosis* proof = judgement.leading_proof()) {
    const bool is_in_the_pass = proof->pattern == Pattern::leak || proof->metric == metric::buffers ||
                                std::ranges::count(proof->clues, Clue::other_labels) > 0;
    if (is_in_the_pass && judgement.has_failed(metric::gradients))
      step = judgement.metrics.at(metric::gradients).first_bad_step;
  } else if (std::ranges::none_of(std::array{metric::samples, metric::replicas, metric::learning_rate},
                                  [&](const char* name) { return judgement.diverges_first(name); }) &&
             std::ranges::any_of(std::array{metric::gradients, metric::grad_norm, metric::parameters},
                                 [&](const char* name) { return judgement.diverges_first(name); })) {
    step = first.step;
  }
  return step && can_follow(*step, criteria) ? step : std::nullopt;
}

class LineSearch {
 public:
  LineSearch(Inquiry& inquiry, const JudgedLook& seen, std::int64_t step)
      : inquiry_(inquiry),
        seen_(seen),
        step_(step),
        in_update_(!seen.judgement.has_failed(metric::gradients) ||
                   seen.judgement.metrics.at(metric::gradients).first_bad_step != step) {
    const auto& bad = seen.judgement.bad_tensors;
    const auto found = bad.find(in_update_ ? metric::parameters : metric::gradients);
    if (found != bad.end() && (!in_update_ || seen.judgement.diverges_first(metric::parameters)))
      wrong_ = found->second;
  }

  [[nodiscard]] std::optional<Source> run() const {
    const Look look = followed_look(seen_, step_, in_update_ ? Follow::update : Follow::gradients);
    const Evidence evidence = inquiry_.take(look).evidence;
    const auto came_through = [&](const Trace& trace) {
      return trace.last_step() >= step_ && !trace.has_probe_error() && !tensors_in(trace).empty();
    };
    const Trace& reference = evidence.reference().trace;
    const Trace& candidate = evidence.candidate->trace;
    const auto tolerance = seen_.judgement.sharpness.tolerance.find(step_);
    if (!came_through(reference) || !came_through(candidate) || tolerance == seen_.judgement.sharpness.tolerance.end())
      return std::nullopt;

    const double before = distance(seen_.evidence.candidate->trace, seen_.evidence.reference().trace);
    const double now = distance(candidate, reference);
    if (now < tuned::gone_without_compiler * before) return compiled_region(evidence);
    if (now < before / 2 || now > before * 2) return std::nullopt;  // Other runs explain nothing.
    const auto factor =
        in_update_ ? std::nullopt : common_factor(tensors_in(candidate), tensors_in(reference), tolerance->second);
    const ChosenRows& chosen = look.steering.chosen;
    const auto lead = follow({reference, candidate, step_, seen_.judgement.precision, tolerance->second, in_update_,
                              wrong_, factor, chosen.in_every_step() ? chosen.of : 0});
    if (!lead) return std::nullopt;
    if (inquiry_.criteria().visits) visit(look, *lead);
    return lead->source;
  }

 private:
  [[nodiscard]] const Tensors& tensors_in(const Trace& trace) const {
    return in_update_ ? step_of(trace, step_).parameters : step_of(trace, step_).gradients;
  }

  /// In the wrong tensors.
  [[nodiscard]] double distance(const Trace& one, const Trace& other) const {
    double sum = 0;
    for (const auto& name : wrong_)
      sum += tensor_of(tensors_in(one), name).sketch.minus(tensor_of(tensors_in(other), name).sketch).norm();
    return sum;
  }

  /// The followed runs are not compiled. This is what the one that has changed the more had compiled.
  [[nodiscard]] std::optional<Source> compiled_region(const Evidence& eager) const {
    const Trace& reference = seen_.evidence.reference().trace;
    const Trace& candidate = seen_.evidence.candidate->trace;
    const bool of_candidate =
        distance(candidate, eager.candidate->trace) > distance(reference, eager.reference().trace);
    const auto& regions = (of_candidate ? candidate : reference).fact(&Facts::compiled);
    if (regions.empty()) return std::nullopt;
    return source_at(regions.front(), Source::Seen::compiled, regions.size() == 1);
  }

  void visit(Look look, const Lead& lead) const {
    if (lead.reference) {
      look.steering.visit = lead.reference;
      inquiry_.take({Look::Kind::reference_visited, look.steering});
    }
    look.steering.visit = lead.candidate;
    inquiry_.take({Look::Kind::visited, look.steering});
  }

  Inquiry& inquiry_;
  const JudgedLook& seen_;
  std::int64_t step_;
  bool in_update_;
  std::vector<std::string> wrong_;
};

}  // namespace

JudgedLook look_for_line(Inquiry& inquiry, JudgedLook seen) {
  Judgement& judgement = seen.judgement;
  const bool is_coupled = judgement.obstacle && judgement.obstacle->pattern == Pattern::coupled;
  if ((judgement.verdict() != Verdict::mismatch && !is_coupled) || !judgement.first_divergence) return seen;
  const Trace& reference = seen.evidence.reference().trace;
  const Trace& candidate = seen.evidence.candidate->trace;
  if (const Diagnosis* proof = judgement.leading_proof(); proof != nullptr && proof->pattern == Pattern::options) {
    judgement.source = line_of_option(inquiry, seen, *proof);
  } else if (proof != nullptr && proof->metric == metric::start) {
    judgement.source = line_of_start(inquiry, seen, *proof);
  } else if (const auto slip = slip_to_suspect(seen)) {
    judgement.source = source_of_slip(*slip, reference, candidate);
  }
  if (!judgement.source && is_of_the_rate(judgement)) judgement.source = line_of_rate(inquiry, seen);
  if (judgement.source) return seen;
  if (const auto step = step_to_follow(judgement, inquiry.criteria()); step && can(seen, Capability::follow))
    judgement.source = LineSearch(inquiry, seen, *step).run();
  // Each operator is a finer look than each module, which takes the effect of a clip by hand for the backward pass's.
  if (judgement.cause && judgement.source && judgement.source->seen == Source::Seen::update)
    judgement.cause->location.reset();
  return seen;
}

}  // namespace gradgate
