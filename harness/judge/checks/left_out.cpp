#include <algorithm>

#include "judge/checks/checks.hpp"

namespace gradgate {
namespace {

void list_steps(const CheckInput& in, Observations& found) {
  const auto skipped =
      std::ranges::count_if(in.reference.steps, [](const auto& entry) { return entry.second.skipping_ranks > 0; });
  if (skipped > 0) found.leave_out(Topic::skipped_steps, skipped);
  if (const double scale = in.evidence.look.steering.loss_scale; scale > 0)
    found.leave_out(Topic::higher_loss_scales, scale);
  if (in.criteria.steps.first_step > 1) found.leave_out(Topic::steps_before, *in.criteria.steps.first_step);
  if (in.criteria.steps.last_step) found.leave_out(Topic::steps_after, *in.criteria.steps.last_step);
  if (in.padded) found.leave_out(Topic::padded_step, *in.padded);
  if (in.candidate.fact(&Facts::epoch_ended) == false)
    found.leave_out(Topic::epoch_end, in.candidate.fact(&Facts::overtime_trouble));
}

void list_pins(const Evidence& evidence, Observations& found) {
  const Trace& candidate = evidence.candidate->trace;
  if (evidence.look.steering.chosen.in_every_step()) found.leave_out(Topic::coupled_value);
  if (const auto& source = candidate.fact(&Facts::rows_source); !source.empty())
    found.note(Topic::rows_pinned_at, source);
  if (candidate.fact(&Facts::rows_in_use)) found.leave_out(Topic::before_the_call);
  if (const auto& source = candidate.fact(&Facts::rollouts_source); !source.empty()) {
    found.leave_out(Topic::generated_tokens);
    found.note(Topic::generations_pinned_at, source);
  }
  if (!evidence.pinned(Pin::noise)) return;
  // Dropout keeps its scale, and so its rate is compared. Batch norm as a library has it is the same in every layout.
  if (const auto& places = candidate.fact(&Facts::random); !places.empty()) found.leave_out(Topic::own_draws, places);
  Facts::Names frozen = evidence.as_written(Side::candidate).listed(&Facts::own_norms);
  std::erase_if(frozen, [&](const std::string& name) { return evidence.look.steering.live_norms.contains(name); });
  if (!frozen.empty()) found.leave_out(Topic::frozen_norms, frozen);
}

}  // namespace

Observations list_left_out(const CheckInput& in, const Observations& earlier) {
  Observations found;
  if (earlier.status(metric::gradients) == Status::unjudged && earlier.status(metric::grad_norm) == Status::pass) {
    found.sharpness.gradient_error = std::ranges::max(earlier.metrics.at(metric::grad_norm).thresholds);
    found.leave_out(Topic::gradient_direction);
  }
  if (in.criteria.can_rerun && in.evidence.calibration == nullptr && earlier.metrics.contains(metric::gradients))
    found.warn(Topic::not_calibrated);
  const bool same_rows = in.evidence.look.steering.chosen.in_every_step();
  for (const auto& [name, threshold] : in.criteria.thresholds) {
    if (in.criteria.is_off(name) && (!same_rows || std::ranges::count(metrics_that_count_rows, name) == 0))
      found.leave_out(Topic::metric_off, name);
  }
  list_steps(in, found);
  list_pins(in.evidence, found);
  for (const auto& [feature, patch] : in.evidence.unfit_patches())
    found.leave_out(Topic::unfit_feature, feature, patch.target);
  return found;
}

}  // namespace gradgate
