#include "judge/verdict/judge.hpp"

#include <span>

#include "judge/checks/refusals.hpp"
#include "judge/roundoff/calibration.hpp"
#include "judge/verdict/doubts.hpp"
#include "judge/verdict/excuses.hpp"

namespace gradgate {
namespace {

enum class Needs : std::uint8_t { one_run, reference };

struct Listed {
  Check* check;
  Needs needs = Needs::one_run;
};

/// These run on a candidate that crashed too, as they may show what led there.
constexpr auto comparisons = std::to_array<Listed>({
    {check_devices},
    {check_miniature},
    {check_leaks},
    {check_steps, Needs::reference},
    {check_precision, Needs::reference},
    {check_start, Needs::reference},
    {check_recomputation},
    {check_tensors, Needs::reference},
    {check_own_rows},
    {check_samples, Needs::reference},
    {check_data, Needs::reference},
    {check_epoch_end, Needs::reference},
    {check_noise, Needs::reference},
    {check_buffers, Needs::reference},
    {check_step_count},
    {check_replicas},
    {check_scalars, Needs::reference},
    {check_options, Needs::reference},
    {check_learning, Needs::reference},
    {check_band, Needs::reference},
    {check_resumes},
});

/// These come after the excuses, and only for a candidate that finished.
constexpr auto closing_checks = std::to_array<Listed>({
    {check_uncompared, Needs::reference},
    {check_saved},
    {check_untrained},
    {check_coverage},
    {check_layout, Needs::reference},
    {list_left_out},
});

void run_checks(std::span<const Listed> checks, const CheckInput& in, Observations& seen) {
  for (const auto& [check, needs] : checks) {
    if (needs == Needs::one_run || !in.evidence.references.empty()) seen.add(check(in, seen));
  }
}

std::optional<Obstacle> skip_in(const Evidence& evidence) {
  for (const auto& [run, side] : evidence.sides()) {
    for (const auto& rank : run->trace.ranks) {
      if (rank.skip) return Obstacle{Pattern::none, {Topic::as_given, *rank.skip}};
    }
  }
  return std::nullopt;
}

void gather_grounds(const CheckInput& in, Judgement& judgement) {
  const Evidence& evidence = in.evidence;
  judgement.precision = in.precision;
  judgement.hung = evidence.candidate->outcome.hung();
  judgement.crashed = !evidence.candidate->finished() && !judgement.hung;
  if (unrepeatable_reference(evidence, in.criteria)) return;
  run_checks(comparisons, in, judgement);
  apply_excuses(in, judgement);
  if (evidence.candidate->finished()) run_checks(closing_checks, in, judgement);
  judgement.doubts = doubts_in(evidence, in.criteria, judgement);
  // Masks that differ from run to run look like round-off, and have a better remedy.
  auto& obstacles = judgement.obstacles;
  if (!obstacles.empty() && obstacles.front().pattern == Pattern::round_off && may_be_unseeded(evidence, in.precision))
    obstacles.front() = layout_dependent_noise(evidence).value_or(obstacles.front());
}

}  // namespace

Judgement judge(const Evidence& evidence, const Criteria& criteria) {
  Judgement judgement;
  judgement.skip = skip_in(evidence);
  judgement.refusal = find_refusal(evidence, criteria);
  if (!judgement.skip && !judgement.refusal) gather_grounds({evidence, criteria}, judgement);
  judgement.conclude();
  return judgement;
}

}  // namespace gradgate
