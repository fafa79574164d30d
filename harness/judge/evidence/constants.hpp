#pragma once

#include <cstdint>

#include "judge/evidence/logged.hpp"

/// The numbers that the judge's rules are tuned by, but for the metrics' defaults in model/metrics.hpp.
/// docs/reference/thresholds.md gives the grounds. After a change, judge the corpus again.
namespace gradgate::tuned {

/// What depends on the type that a training computes in.
struct ByPrecision {
  double drift_factor;  ///< How many times the measured drift a calibrated threshold allows.
  double least_drift;   ///< That calibration believes. Sketches are summed in fp64, which puts a floor under that too.
  double least_loss_drift;  ///< The round-off of 16 bits would hide real bugs from a loss, which is summed in fp32.
  double least_stretch;     ///< In least drifts. A layout divides by other counts, and each such factor is rounded.
  double
      spill;  ///< In least drifts: what large gradients' round-off does to small ones. In 16 bits it would hide them.
  double update_signs;  ///< In learning rates: how far an adaptive optimizer may move elements that are near zero.
  double flipped_rows;  ///< The share of rows whose two best classes are within round-off.
  /// In units of round-off. A published checkpoint fits 16 bits exactly, and with half a unit would round back.
  double twin_nudge;
  double twin_share;  ///< Of that nudge's effect. It rounds two weights in five the other way, and a layout none.
};

constexpr ByPrecision of(Precision precision) {
  const double unit = round_off(precision);
  if (precision == Precision::fp64) return {30, 1e-15, 1e-15, 200, 1, 1e-6, 2e-4, 1, 1};
  if (precision == Precision::fp32) return {30, unit, unit, 200, 1, 0.25, 2e-4, 1, 1};
  return {4, unit, 5e-5, 3, 0, 4, 2e-2, 0.6, 2.0 / 3};
}

// Tensors.
inline constexpr double tiny = 1e-30;               ///< The floor under a denominator.
inline constexpr double least_tensor_share = 1e-2;  ///< Of all: a tensor whose true value is zero is all round-off.
inline constexpr std::int64_t few_elements = 16;    ///< Too few for one step's drift to be typical, as in a scalar.
inline constexpr std::int64_t short_tensor = 1024;
inline constexpr double storage_roundings = 4;  ///< In least drifts: equal but for the type that they are kept in.
inline constexpr double saving_roundings = 2;
inline constexpr double cancelling_roundings = 16;  ///< Over the root of their number, in a sum of squares.
inline constexpr double exact_sum = 1e-12;
inline constexpr double rest_beside_a_factor = 1.0 / 3;  ///< Of the difference, if one factor is to explain it.

// Calibration.
inline constexpr std::int64_t steps_ahead = 2;  ///< A single number can move very little by chance.
inline constexpr std::int64_t neighbour_steps = 4;
inline constexpr double most_above_median = 10;      ///< A flipped sign is hundreds of times as large, and no guide.
inline constexpr double most_without_a_flip = 1e-5;  ///< In fp32, a large model's twin may flip a sign at every step.
inline constexpr double most_a_nudge_moves = 8;      ///< In nudges.
inline constexpr double least_noise = 1e-4;          ///< That random draws make in a gradient.
inline constexpr double noise_in_drift = 0.25;  ///< Unseeded draws part a candidate about as far as the nudged run.

// Gradients.
inline constexpr double small_tensor_tolerance =
    0.25;                                          ///< Where calibration may miss round-off. It shows a halved one.
inline constexpr double blind_tolerance = 0.5;     ///< It would let gradients of half the size through.
inline constexpr double partial_sum_share = 0.25;  ///< Roundings add up at random, and each is of a partial sum.
inline constexpr double update_of_lost_gradient = 0.25;
inline constexpr double widest_sharp_threshold = 5e-4;  ///< Of all gradients. It leaves room to see a factor of 1.001.
inline constexpr double widest_sharp_tensor = 0.01;

// Updates.
inline constexpr double signs_in_lock_step =
    1e-3;  ///< In fp32 few elements are near zero, and a second look excuses those.
inline constexpr std::int64_t steps_to_settle = 3;  ///< No element of a short tensor stays near zero for longer.
inline constexpr double update_size_tolerance = 0.05;
inline constexpr double standing_still = 1e-6;
inline constexpr double steps_on_round_off = 4;  ///< In learning rates, where a gradient is nothing else.
inline constexpr double hand_factor_margin =
    4;  ///< How many times nearer to the reference the weights must be than the gradients.

// Flipped signs, and looks that repeat.
inline constexpr double most_a_flip_moves = 0.25;  ///< Of all gradients: it changes what one unit of one row adds.
inline constexpr double most_a_flip_moves_a_tensor = 2;
inline constexpr double most_a_flip_moves_a_number = 0.01;
inline constexpr double most_noise_moves = 10;  ///< Other draws give another gradient of about the same size.
inline constexpr double same_error = 0.01;
inline constexpr double confirming_nudge = 0x1p-8;  ///< It moves every activation off the edge that it stood on.
inline constexpr double confirming_nudge_in_lock_step = 0x1p-6;  ///< Other elements must lie near zero, in 16 bits too.
inline constexpr double loss_scale_margin = 8;                   ///< Under the lowest scale that overflowed.

// The start.
inline constexpr double computed_start = 1e-4;    ///< A table or a decomposition rounds otherwise on another device.
inline constexpr double draws_by_chance = 1e-7;   ///< At most, that two healthy draws of one piece fail one test.
inline constexpr double irregular_draws = 1e-3;   ///< The same for the reference's own two, which are then no guide.
inline constexpr double alike_draws = 0.1;        ///< In spreads. A normal distribution may be truncated in one layout.
inline constexpr double most_a_redraw_moves = 3;  ///< In distances between two draws of the reference.
inline constexpr std::int64_t least_sample = 4;
inline constexpr std::int64_t large_sample = 64;  ///< Its kurtosis can be trusted.
inline constexpr double normal_kurtosis = 3;
inline constexpr double uniform_kurtosis = 1.8;

// Schedules.
inline constexpr double alike_rates = 0.01;  ///< Of the peak.

// Buffers.
inline constexpr double buffer_follows_weights = 4;
inline constexpr double buffer_far_apart = 0.1;
inline constexpr double buffer_reordered = 10;  ///< In thresholds.

// Rows.
inline constexpr double least_shared_rows = 0.25;
inline constexpr double shared_by_chance = 0.25;  ///< Of the candidate's repeats, if the reference has as many.
inline constexpr double all_shared = 0.9;
inline constexpr std::size_t least_telling_rows = 4;  ///< Fewer come round again by chance.
inline constexpr std::int64_t least_drawn_again = 10;
inline constexpr std::int64_t short_epoch = 3;           ///< Any order of it has its rows within two steps.
inline constexpr std::size_t kept_evaluated_rows = 256;  ///< By the probe: those with the smallest fingerprints.
inline constexpr double other_evaluation =
    0.6;  ///< The share of common rows. A few lost ones are a fault of the evaluation.
inline constexpr double whole_model = 0.999;  ///< Of the reference's bytes.

// An epoch's samples.
inline constexpr double stream_overlap = 0.4;  ///< Two ranks that each shuffle an endless stream share up to a quarter.
inline constexpr double with_replacement = 0.1;  ///< Of the draws, that repeat another.
inline constexpr std::size_t most_classes = 100;
inline constexpr double label_sigmas = 6;
inline constexpr double other_label_share = 0.1;

// Logged numbers.
inline constexpr double least_magnitude = 1e-2;  ///< Of the median, for a series that comes near zero.
inline constexpr std::size_t sampled_values = 1000;
inline constexpr double most_summation_error = 1e-3;  ///< Beyond that a norm is the norm of something else.
inline constexpr double same_number = 1e-6;
inline constexpr double coarse_digits = 5e-3;
inline constexpr std::size_t telling_steps =
    5;  ///< Fewer equal values may be the rounding of a loss that moves slowly.
inline constexpr std::size_t steady_steps = 3;
inline constexpr double steady_shift = 1.25;
inline constexpr double least_learning = 0.1;
inline constexpr double wide_band = 0.25;
inline constexpr double stray_reference = 5;  ///< How many times it widens the band of the others.
inline constexpr double least_loss_factor = 1.02;
inline constexpr double most_whole_factor = 1e6;
inline constexpr double ratio_tolerance = 0.01;
inline constexpr double zero_loss = 1e-4;  ///< Of the largest.
inline constexpr double far_beyond = 10;   ///< In thresholds.
inline constexpr double stored_rounding =
    1e-9;  ///< A baseline has ten digits, so that fp64's last bits show no change.

// Miniatures.
inline constexpr double dead_share = 0.5;  ///< Of the trained tensors. LoRA's first step leaves just half at zero.

// Scores, which are so many rows out of all.
inline constexpr int fewest_scored_rows = 8;
inline constexpr double most_scored_rows = 5000;
inline constexpr std::size_t scores_to_fit = 50;
inline constexpr std::size_t telling_scores = 4;  ///< Fewer are twice another by chance.
inline constexpr double one_row = 1.0001;
inline constexpr double score_rounding = 2e-7;
inline constexpr double row_in_one_class = 4;  ///< The same row moves a score of one class, such as F1, further.
inline constexpr double most_a_row_moves = 0.2;

// Causes.
inline constexpr double most_left_unweighed = 1.0 / 3;  ///< Of the difference, if a weighting is its cause.
inline constexpr double better_fit = 0.9;               ///< Of two weightings that fit alike, the first is the plainer.
inline constexpr double same_count = 1e-5;
inline constexpr double no_weight = 1e-3;
inline constexpr std::int64_t numbers_a_weight = 4;  ///< With fewer, as many micro-batches would fit anything.
inline constexpr double independent_gradients = 4;   ///< In tolerances.
inline constexpr double least_jump = 5;  ///< Round-off grows from module to module, and a fault sets in at once.
inline constexpr double healing = 1e-3;  ///< An error that a module's call has shrunk this much never reached the loss.
inline constexpr double least_backward_cause = 1.0 / 30;  ///< Of the gradients' error.
inline constexpr double least_forward_cause = 1e-3;
inline constexpr double output_roundings = 3;  ///< In 16 bits an output hardly shows the signs that flip in a gradient.
inline constexpr double replay_error = 1e-2;   ///< Of the gradients' error.
inline constexpr double most_copies_move = 2;  ///< In one row's share: a gradient through an unbiased variance.
inline constexpr double largest_side_loss = 30;  ///< In the differences that it makes.
inline constexpr double mark_roundings = 200;    ///< In fp32: what the sums before an operator leave in its result.
inline constexpr int most_widenings = 3;
inline constexpr double same_loss_scale = 0.2;  ///< A fault moves a loss far less than a rank or a micro-batch does.
inline constexpr double gone_without_compiler = 0.05;  ///< Of the difference.

}  // namespace gradgate::tuned
