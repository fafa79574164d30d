#include "judge/inquiry/study_looks.hpp"

#include <algorithm>

#include "judge/cause/coupled.hpp"
#include "judge/evidence/tensor_math.hpp"
#include "judge/inquiry/stages.hpp"

namespace gradgate {
namespace {

/// Micro-batches that a loss may couple: one, or one of each rank.
struct CoupledSet {
  std::vector<std::string> rows;
  Tensors gradients;
};

std::vector<CoupledSet> sets_to_replay(const StudiedRun& run) {
  if (run.micro_batches.size() < 2) return {};
  const MicroBatch& last = run.micro_batches.back();  // A fault that follows the rank or the pass spares the first.
  std::vector<CoupledSet> sets{{last.seen->rows, last.gradients}};
  CoupledSet round;
  std::vector<double> members;
  for (const MicroBatch& each : run.micro_batches) {
    members.push_back(each.pass == last.pass ? 1 : 0);
    if (each.pass == last.pass) round.rows.insert(round.rows.end(), each.seen->rows.begin(), each.seen->rows.end());
  }
  round.gradients = weighted_sum(run.micro_batches, members);
  if (last.pass > 1 && round.rows.size() > last.seen->rows.size()) sets.push_back(std::move(round));
  return sets;
}

/// Where the reference has these rows. Nothing if it lacks one.
std::optional<ChosenRows> places_of(const std::vector<std::string>& rows, const StudiedStep& study) {
  std::multimap<std::string, int> places;
  for (const MicroBatch& each : study.reference.micro_batches) {
    for (const auto& row : each.seen->rows) places.emplace(row, static_cast<int>(places.size()));
  }
  ChosenRows chosen{.of = static_cast<int>(places.size()), .step = study.step};
  for (const auto& row : rows) {
    const auto found = places.lower_bound(row);
    if (found == places.end() || found->first != row) return std::nullopt;
    chosen.places.push_back(places.extract(found).mapped());
  }
  return rows.empty() ? std::nullopt : std::optional(chosen);
}

std::set<std::string> distinct_rows(const Trace& trace, std::int64_t step) {
  std::set<std::string> rows;
  for (const auto& [row, count] : step_of(trace, step).samples) rows.insert(row);
  return rows;
}

bool has_gradients_of(const StudiedRun& studied, const Run& run, const StudiedStep& study) {
  const Tensors& before = step_of(run.trace, study.step).gradients;
  return study.error_of(*studied.gradients, before) <= study.error() / 2;
}

/// Whether a run came to the end of this step, and recorded it.
bool reached(const Run& run, std::int64_t step) {
  return run.trace.last_step() >= step && !step_of(run.trace, step).gradients.empty() && !run.trace.has_probe_error();
}

/// A reference that takes the rows once has a smaller batch than it was written for. If its loss is divided by a fixed
/// size, its gradients shrink by as much, though the runs as written have gradients of one size.
bool has_only_shrunk(const JudgedLook& seen, const StudiedStep& study) {
  const ChosenRows& rows = seen.evidence.look.steering.chosen;
  const auto tolerance = seen.judgement.sharpness.tolerance.find(1);
  if (!rows.alone || tolerance == seen.judgement.sharpness.tolerance.end()) return false;
  const auto factor = common_factor(step_of(seen.evidence.candidate->trace, 1).gradients,
                                    step_of(seen.evidence.reference().trace, 1).gradients, tolerance->second);
  const double share = static_cast<double>(rows.places.size()) / rows.of;
  return factor && std::abs((*factor * share) - 1) < tuned::ratio_tolerance &&
         best_factor(*study.candidate.gradients, *study.reference.gradients) < std::sqrt(*factor);
}

}  // namespace

bool had_same_rows(const Evidence& evidence, bool by_round) {
  const auto due = distinct_rows(evidence.reference().trace, 1);
  std::map<std::pair<std::size_t, int>, std::set<std::string>> sets;
  for (const RankTrace& rank : evidence.candidate->trace.ranks) {
    const auto step = rank.steps.find(1);
    if (step == rank.steps.end()) return false;
    const auto& rows = step->second.rows;
    for (std::size_t at = 0; at < rows.size(); ++at)
      sets[{at * step->second.passes.size() / rows.size(), by_round ? 0 : rank.rank}].insert(rows[at]);
  }
  return !sets.empty() && std::ranges::all_of(sets, [&](const auto& set) { return set.second == due; });
}

std::optional<StudiedStep> study_step(Inquiry& inquiry, const JudgedLook& seen, const std::vector<int>& groups,
                                      std::optional<Pin> more) {
  const Judgement& judgement = seen.judgement;
  const auto step = judgement.first_divergence.value().step;
  Look look{Look::Kind::studied, seen.evidence.look.steering};
  if (more) look.steering.pins.insert(*more);
  look.steering.lock_step = look.steering.lock_step && step > 1;  // It changes nothing before the second.
  const Steering steering = look.steering;
  look.steering.last_step = step;
  look.steering.study = true;
  const Evidence evidence = inquiry.take(look).evidence;
  if (!reached(evidence.reference(), step) || !reached(*evidence.candidate, step)) return std::nullopt;

  const double tolerance = judgement.sharpness.tolerance.at(step);
  StudiedStep study{.step = step,
                    .precision = judgement.precision,
                    .tolerance = tolerance,
                    .wrong = judgement.bad_tensors.at(metric::gradients),
                    .steering = steering,
                    .reference = {evidence.reference().trace, step, groups, tolerance},
                    .candidate = {evidence.candidate->trace, step, groups, tolerance}};
  if (study.reference.micro_batches.empty() || study.candidate.micro_batches.empty()) return std::nullopt;
  const bool differs = more
                           ? study.error() > tolerance
                           : study.error() > 0 && has_gradients_of(study.reference, seen.evidence.reference(), study) &&
                                 has_gradients_of(study.candidate, *seen.evidence.candidate, study);
  return differs ? std::optional(std::move(study)) : std::nullopt;
}

Replay replay_micro_batch(Inquiry& inquiry, const StudiedStep& study, const std::optional<Location>& location) {
  Replay replay;
  for (const auto& [rows, gradients] : sets_to_replay(study.candidate)) {
    const auto chosen = places_of(rows, study);
    if (!chosen) continue;
    // Repeated rows keep the batch's size, which a script may rely on. But a loss may take the copies for negatives.
    for (const bool alone : {false, true}) {
      Look look{Look::Kind::chosen_rows, study.steering};
      look.steering.pins.insert(Pin::samples);
      look.steering.chosen = *chosen;
      look.steering.chosen.alone = alone;
      look.steering.last_step = study.step;
      const Evidence evidence = inquiry.take(look).evidence;
      const Run& run = evidence.reference();
      if (!reached(run, study.step) || distinct_rows(run.trace, study.step) != std::set(rows.begin(), rows.end()))
        continue;
      replay.was_tried = replay.was_tried || !run.trace.fact(&Facts::pin_trouble);
      const Tensors& due = step_of(run.trace, study.step).gradients;
      if (study.error_of(gradients, due, best_factor(gradients, due)) <= replay_tolerance(study, location))
        return {true, look.steering.chosen};
    }
  }
  return replay;
}

std::optional<JudgedLook> look_with_same_rows(Inquiry& inquiry, const StudiedStep& study, ChosenRows rows) {
  const bool by_round = rows.places.size() > study.candidate.micro_batches.back().seen->rows.size();
  Look look{Look::Kind::same_rows, study.steering};
  look.steering.pins.insert(Pin::samples);
  look.steering.chosen = std::move(rows);
  look.steering.chosen.step = 0;
  look.steering.lock_step = false;
  JudgedLook seen = inquiry.take(look);
  if (!had_same_rows(seen.evidence, by_round) || has_only_shrunk(seen, study)) return std::nullopt;
  seen = sharpen(inquiry, confirm(inquiry, std::move(seen)));
  const Verdict verdict = seen.judgement.verdict();
  // An unbiased variance counts the copies of a row, so the reference may have to take each once.
  if (ChosenRows once = look.steering.chosen; verdict == Verdict::mismatch && !std::exchange(once.alone, true)) {
    auto alone = look_with_same_rows(inquiry, study, std::move(once));
    if (alone && alone->judgement.verdict() == Verdict::pass) return alone;
    const double by_copies = tuned::most_copies_move / static_cast<double>(look.steering.chosen.places.size());
    if (!alone && seen.judgement.proofs.empty() && first_error(seen.judgement).first <= by_copies) return std::nullopt;
  }
  return verdict == Verdict::pass || verdict == Verdict::mismatch ? std::optional(std::move(seen)) : std::nullopt;
}

}  // namespace gradgate
