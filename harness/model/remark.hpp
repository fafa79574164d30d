#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "model/vocabulary.hpp"

namespace gradgate {

enum class Side : std::uint8_t { reference, candidate };
inline constexpr auto side_names = std::to_array<std::string_view>({"reference", "candidate"});
constexpr const auto& names_of(Side) { return side_names; }

/// What a remark is about. reports/remark_wording.cpp has the words of each, and so shows which values it takes.
enum class Topic : std::uint8_t {
  // General.
  none,
  as_given,
  and_also,
  of_log,

  // Lining logs up.
  counts_from_zero,
  lines_are_steps,
  window_means,
  unlike_windows,
  other_intervals,
  starts_late,
  epochs_against_steps,
  smoothed,
  several_references,
  chosen_steps,

  // Runs that cannot be compared.
  could_not_run,
  interrupted,
  probe_failed,
  unreadable_record,
  needs_gpu,
  needs_own_gpus,
  reference_failed,
  no_training,
  no_trace,
  unseeded_weights,
  unseeded_rows,
  does_not_repeat,
  no_group,
  too_few_traces,
  other_interpreter,
  installed_copy,
  other_version,
  trains_otherwise,
  cost_of_precision,
  ended_sooner,

  // Devices, steps and precision.
  shared_gpus,
  replaced_calls,
  cpu_tensor_in_collective,
  optimizer_miscounts,
  skipped_by_one,
  other_update_count,
  coarser_precision,
  layout_ignored,
  zero_unseen,
  data_not_split,

  // Tensors.
  other_tensors,
  partial_tensor,
  reference_tensors_nonfinite,
  no_gradient_at,
  tensor_not_recorded,
  round_off_blinds,
  round_off_blinds_tensor,
  users_threshold_blinds,
  gradients_near_round_off,
  not_calibrated,
  buffer_starts_apart,
  buffer_not_compared,
  buffer_may_be_read,

  // Rows, noise and pins.
  rows_drawn_again,
  workers_draw_alike,
  ranks_augment_alike,
  shared_draws,
  stages_start_alike,
  draws_repeat,
  noise_follows_layout,
  unpinnable_layer,
  guessed_split,
  pin_trouble,
  pin_missed,
  could_not_pin,
  fails_under_pins,
  race_or_rare_draw,
  rows_pinned_at,
  generations_pinned_at,

  // Logged numbers.
  reference_number_nonfinite,
  few_digits,
  unequal_counts,
  lacks_steps,
  does_not_learn,
  stands_at,
  zero_norm,
  stops_learning,
  stray_reference,
  only_in_wider_band,
  wide_band,
  one_sided_metrics,
  only_one_side_has,
  unread_lines,
  nan_not_compared,
  stray_nans,
  stray_nan,
  passed_over,

  // Excuses.
  rate_a_step_apart,
  own_metrics_differ,
  estimated_elsewhere,
  scores_within_round_off,
  gradient_scale,
  backward_loss_differs,
  loss_near_zero,
  one_ranks_loss,
  loss_a_little_off,
  rows_cut_or_padded,
  other_evaluation,
  evaluation_cut,

  // What was due and not compared.
  required_but_off,
  no_buffers,
  no_saved_weights,
  only_zero_gradients,
  not_recorded,
  no_common_step,
  neither_logs,
  one_does_not_log,
  threshold_unused,
  nothing_compared,
  only_results,
  stopped_early,

  // What a pass left out.
  gradient_direction,
  metric_off,
  skipped_steps,
  higher_loss_scales,
  steps_before,
  steps_after,
  epoch_end,
  initialisation,
  start_unknown,
  start_only_alike,
  start_irregular,
  start_never_set,
  start_moved_by_a_pass,
  shards_drawn_on_cpu,
  options_unplaced,
  unknown_optimizer,
  rates_ahead,
  recomputed_masks,
  frozen_norms,
  no_census,
  partly_read,
  data_made_up,
  padded_step,
  coupled_value,
  generated_tokens,
  before_the_call,
  own_draws,
  unfit_feature,

  // Miniatures, leaks and weights that do not train.
  miniature,
  nothing_shrunk,
  dead_miniature,
  leaks_unchecked,
  without_gradient,
  without_optimizer,

  // Resumes and saved weights.
  start_without_group,
  resume_too_late,
  never_stopped,
  no_checkpoint,
  resume_needs_key,
  resumed,
  failed_after_restart,
  random_state_lost,
  data_position,
  fails_uninterrupted,
  saved_not_read,
  saved_transformed,
  saved_unreadable,
  nothing_saved,
  saved_by_one,
  saved_too_coarse,
  saved_holds,
  saved_other_key,

  // Further looks.
  look_needed_feature,
  flipped_sign,
  no_lock_step,
  cannot_set_weights,
  failed_in_lock_step,
  out_of_step,
  twin_failed,
  lock_step_cut_short,
  in_full_precision,
  error_of_low_precision,
  study_failed,

  // Phrases in a diagnosis.
  some_ranks,
  ranks_entered,
  ranks_part,
  condition,
  buffer_kind,
  first_and_more,
  outside_modules,
  module_at,
  value_range,
  value_list,

  // Baselines and controls.
  baseline_has_more,
  baseline_is_longer,
  wants_step,
  wants_metric,
  wants_ratio,
};

/// Something that the judge has to say beside a diagnosis: a warning, a note, an obstacle, or what it left out.
struct Remark {
  using Names = std::vector<std::string>;
  /// The last is one other remark.
  using Value = std::variant<double, std::string, Names, std::vector<Remark>>;

  Topic topic = Topic::none;
  std::vector<Value> values;

  Remark() = default;
  Remark(Topic topic, const auto&... values) : topic(topic), values{value_of(values)...} {}
  bool operator==(const Remark&) const = default;

 private:
  template <typename Given>
  static Value value_of(const Given& given) {
    if constexpr (NamedEnum<Given>) {
      return std::string(name_of(given));
    } else if constexpr (std::is_arithmetic_v<Given>) {
      return static_cast<double>(given);
    } else if constexpr (std::is_convertible_v<Given, std::string_view>) {
      return std::string(given);
    } else if constexpr (std::same_as<Given, Remark>) {
      return std::vector<Remark>{given};
    } else {
      return Names(given.begin(), given.end());
    }
  }
};

}  // namespace gradgate
