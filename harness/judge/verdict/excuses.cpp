#include "judge/verdict/excuses.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "judge/evidence/allowance.hpp"
#include "judge/evidence/tensor_math.hpp"
#include "model/quantity.hpp"

namespace gradgate {
namespace {

/// A metric that is beyond its threshold.
struct Suspect {
  const std::string& name;
  const MetricReport& report;
  const CheckInput& in;
  const Observations& seen;

  /// Null unless the runs log it.
  [[nodiscard]] const AlignedSeries* series() const {
    return in.logged.series.contains(name) ? &in.logged.series.at(name) : nullptr;
  }
  [[nodiscard]] bool is_of_training() const { return series() != nullptr && series()->stage == Stage::training; }
  [[nodiscard]] bool is_held_out_score() const {
    return series() != nullptr && !is_of_training() && quantity_of(name) == Quantity::score;
  }
};

struct Excuse {
  std::vector<Remark> Observations::* list = nullptr;  ///< Where it is said, if it is.
  Remark remark;
  bool vouches = false;  ///< Later excuses may count on this metric.
};

Excuse warned(Remark remark) { return {&Observations::warnings, std::move(remark)}; }
Excuse noted(Remark remark) { return {&Observations::notes, std::move(remark)}; }
Excuse left_out(Remark remark) { return {&Observations::left_out, std::move(remark)}; }

/// Whether the candidate is 2, 3, … times the reference at every step, or a half, a third, … of it. Other rows or
/// another rank's share do not do that.
bool is_whole_multiple(const MetricReport& report) {
  const double ratio = report.candidate.front() / report.reference.front();
  const double factor = std::round(std::max(ratio, 1 / ratio));
  if (!(factor >= 2 && factor <= tuned::most_whole_factor)) return false;
  for (std::size_t i = 0; i < report.steps.size(); ++i) {
    const double scaled = report.candidate[i] / report.reference[i] * (ratio > 1 ? 1 / factor : factor);
    if (!(std::abs(scaled - 1) <= std::min(factor * report.thresholds[i], tuned::ratio_tolerance))) return false;
  }
  return true;
}

/// Whether the candidate is far to one side of the reference at every step. One rank's share lies on both.
bool is_steadily_apart(const MetricReport& report) {
  if (report.steps.size() < tuned::steady_steps) return false;
  std::vector<double> ratios;
  std::ranges::transform(report.candidate, report.reference, std::back_inserter(ratios), std::divides());
  const auto [least, most] = std::ranges::minmax(ratios);
  return least > tuned::steady_shift || most < 1 / tuned::steady_shift;
}

/// Some writers log the rate of the next step in one release, and that of the step just taken in another.
std::optional<Excuse> rate_logged_a_step_apart(const Suspect& it) {
  const auto may_lead = [&](const Run& run) { return run.log.rate_may_lead && !traces(run, it.name); };
  if (it.name != metric::learning_rate || it.seen.status(metric::loss) != Status::pass) return std::nullopt;
  if (!may_lead(it.in.evidence.reference()) || !may_lead(*it.in.evidence.candidate)) return std::nullopt;
  const auto& pairs = it.series()->pairs;
  const auto leads = [&](double Pair::* early, double Pair::* late) {
    return pairs.size() > 2 &&
           pairs.end() == std::ranges::adjacent_find(pairs, [&](const Pair& pair, const Pair& next) {
             const double allowed = (default_threshold(it.name, it.in.precision).value * std::abs(pair.*early)) +
                                    pair.rounding + next.rounding;
             return next.step != pair.step + 1 || !(std::abs(pair.*early - next.*late) <= allowed);
           });
  };
  if (!leads(&Pair::reference, &Pair::candidate) && !leads(&Pair::candidate, &Pair::reference)) return std::nullopt;
  return warned({Topic::rate_a_step_apart});
}

/// What is logged beside the training loss may be one rank's or one micro-batch's.
std::optional<Excuse> one_ranks_number(const Suspect& it) {
  const Quantity quantity = quantity_of(it.name);
  const bool has_gradients = it.seen.metrics.contains(metric::gradients);
  // A score of a few rows may be 0/0. Any other NaN is harmless only where the gradients vouch for the run.
  const bool vital =
      quantity == Quantity::loss || quantity == Quantity::norm || (quantity != Quantity::score && !has_gradients);
  if (!it.is_of_training() || (vital && it.report.status == Status::nonfinite)) return std::nullopt;
  // A number of unknown kind may be a count.
  const bool telling =
      quantity != Quantity::unknown && (quantity != Quantity::score || it.report.steps.size() >= tuned::telling_scores);
  if (telling && is_whole_multiple(it.report)) return std::nullopt;
  if (!has_gradients && quantity == Quantity::loss && is_steadily_apart(it.report)) return std::nullopt;
  // Where the training itself differs, so does all that it logs.
  if (it.seen.has_failed(has_gradients ? metric::gradients : metric::loss)) return Excuse{};
  return warned({Topic::own_metrics_differ, Remark::Names{it.name}});
}

/// A loop may estimate a loss on training and on held-out data together, on batches that it draws at random. Where the
/// first differs though the gradients are compared, those are other batches.
std::optional<Excuse> estimated_on_other_batches(const Suspect& it) {
  const std::string twin = training_twin(it.name);
  if (quantity_of(it.name) != Quantity::loss || it.seen.status(twin) != Status::warning) return std::nullopt;
  if (!it.seen.metrics.contains(metric::gradients) || it.report.steps != it.seen.metrics.at(twin).steps)
    return std::nullopt;
  return is_whole_multiple(it.report) ? std::nullopt : std::optional(left_out({Topic::estimated_elsewhere, it.name}));
}

/// 100 for a score in percent, else 1.
double full_score(const AlignedSeries& series) {
  return std::ranges::any_of(series.pairs, [](const Pair& pair) { return std::abs(pair.reference) > 1; }) ? 100 : 1;
}

double widest_difference(const AlignedSeries& series) {
  double widest = 0;
  for (const Pair& pair : series.pairs)
    widest = std::max(widest, std::abs(pair.candidate - pair.reference) - pair.rounding);
  return widest / full_score(series);
}

/// N, if all values are so many rows out of N, and the runs are never more than one row apart; else 0.
int rows_if_one_apart(const AlignedSeries& series) {
  const double full = full_score(series);
  const auto first = std::span(series.pairs).first(std::min<std::size_t>(series.pairs.size(), tuned::scores_to_fit));
  const double most = std::min(tuned::one_row / widest_difference(series), tuned::most_scored_rows);
  for (int rows = tuned::fewest_scored_rows; rows <= most; ++rows) {
    const auto is_whole = [&](double value, double rounding) {
      return std::abs(std::remainder(value / full * rows, 1.0)) <= (rounding / 2 / full + tuned::score_rounding) * rows;
    };
    const auto fits = [&](const Pair& pair) {
      return is_whole(pair.reference, pair.rounding) && is_whole(pair.candidate, pair.rounding);
    };
    if (std::ranges::all_of(first, fits)) return rows;
  }
  return 0;
}

std::optional<Excuse> one_row_apart(const Suspect& it) {
  if (!it.is_held_out_score() || rows_if_one_apart(*it.series()) == 0) return std::nullopt;
  return warned({Topic::scores_within_round_off, Remark::Names{it.name}});
}

std::optional<Excuse> few_rows_apart(const Suspect& it) {
  if (!it.is_held_out_score()) return std::nullopt;
  double allowed = tuned::of(it.in.precision).flipped_rows;
  for (const auto& [name, report] : it.seen.metrics) {
    const Suspect other{name, report, it.in, it.seen};
    const int rows =
        report.status == Status::warning && other.is_held_out_score() ? rows_if_one_apart(*other.series()) : 0;
    if (rows > 0) allowed = std::max(allowed, std::min(tuned::row_in_one_class / rows, tuned::most_a_row_moves));
  }
  if (!(widest_difference(*it.series()) <= allowed)) return std::nullopt;
  return warned({Topic::scores_within_round_off, Remark::Names{it.name}});
}

/// An update by hand may divide the gradients itself, as in `w -= rate * w.grad / ranks`. Gradients that differ only
/// by a factor are then no fault, if the weights show that they moved as the reference's did.
std::optional<Excuse> scaled_in_the_update(const Suspect& it) {
  if (it.name != metric::gradients || !it.in.candidate.fact(&Facts::hand_update)) return std::nullopt;
  if (!it.seen.agrees_through(metric::parameters, it.report.steps.back())) return std::nullopt;

  for (const auto& [step, tolerance] : it.seen.sharpness.tolerance) {
    const auto factor =
        common_factor(step_of(it.in.candidate, step).gradients, step_of(it.in.reference, step).gradients, tolerance);
    const auto moved = it.seen.ratio(metric::parameters, step);
    if (!factor || !(std::abs(*factor - 1) > tuned::hand_factor_margin * std::abs(moved.value_or(1) - 1)))
      return std::nullopt;
  }
  return Excuse{&Observations::left_out, {Topic::gradient_scale}, true};
}

/// Whether the tensors show that the training is right where this metric first differs.
bool tensors_vouch(const Suspect& it) {
  const auto step = it.report.first_bad_step.value_or(0);
  return it.seen.agrees_through(metric::gradients, step) &&
         (!it.seen.metrics.contains(metric::parameters) || it.seen.agrees_through(metric::parameters, step - 1));
}

/// Whether the candidate is one multiple of the reference, at every step at which the gradients agree.
bool has_constant_ratio(const MetricReport& loss, const Observations& seen) {
  const double ratio = loss.candidate.front() / loss.reference.front();
  std::size_t steps = 0;
  for (; steps < loss.steps.size() && seen.agrees_through(metric::gradients, loss.steps[steps]); ++steps) {
    const double error = std::abs(loss.candidate[steps] / loss.reference[steps] - ratio);
    if (error > 2 * loss.thresholds[steps] * std::max(1.0, ratio)) return false;
  }
  // One step has a ratio whatever the cause, so there it must be a whole one.
  const double factor = std::max(ratio, 1 / ratio);
  return factor > tuned::least_loss_factor &&
         (steps > 1 || std::abs(factor / std::round(factor) - 1) <= 2 * factor * loss.thresholds.front());
}

/// Advantages sum to zero, so a policy's first loss is round-off alone, and its relative error says nothing.
bool is_round_off_around_zero(const MetricReport& loss, const Observations& seen) {
  double largest = 0;
  for (const double value : loss.reference) largest = std::max(largest, std::abs(value));
  for (std::size_t i = 0; i < loss.steps.size() && seen.agrees_through(metric::gradients, loss.steps[i]); ++i) {
    const double size = std::max(std::abs(loss.reference[i]), std::abs(loss.candidate[i]));
    if (loss.errors[i] > loss.thresholds[i] && size > tuned::zero_loss * largest) return false;
  }
  return true;
}

std::optional<Excuse> loss_is_bookkeeping(const Suspect& it) {
  if (it.name != metric::loss || !tensors_vouch(it)) return std::nullopt;
  const auto step = it.report.first_bad_step.value_or(0);
  if (!has_scalar(*it.in.evidence.candidate, it.name)) return noted({Topic::backward_loss_differs});
  if (has_constant_ratio(it.report, it.seen)) return std::nullopt;
  if (is_round_off_around_zero(it.report, it.seen)) return noted({Topic::loss_near_zero, step});
  if (it.report.threshold_used > tuned::far_beyond) return warned({Topic::one_ranks_loss, step});
  return noted({Topic::loss_a_little_off, step});
}

std::optional<Excuse> rows_cut_or_padded(const Suspect& it) {
  if (it.name != metric::samples || !tensors_vouch(it)) return std::nullopt;
  return warned({Topic::rows_cut_or_padded, it.report.first_bad_step.value_or(0)});
}

/// An evaluation may run on other rows in each layout, as on random batches of the micro-batch's size.
std::optional<Excuse> evaluated_on_other_rows(const Suspect& it) {
  const auto definition = metric::define(it.name);
  if (definition.order != metric::Definition{}.order || definition.exact) return std::nullopt;
  if (is_whole_multiple(it.report) && quantity_of(it.name) != Quantity::score) return std::nullopt;
  const auto ours = it.in.reference.listed(&Facts::eval_rows);
  const auto theirs = it.in.candidate.listed(&Facts::eval_rows);
  if (ours.empty() || theirs.empty()) return std::nullopt;
  std::vector<std::string> either;
  std::ranges::set_union(ours, theirs, std::back_inserter(either));
  std::ranges::stable_sort(either, {}, [](const std::string& row) { return row.substr(row.find('-') + 1); });
  either.resize(std::min(either.size(), tuned::kept_evaluated_rows));
  const auto share_in = [&](const Facts::Names& rows) {
    const auto count = std::ranges::count_if(either, [&](const auto& row) { return rows.contains(row); });
    return static_cast<double>(count) / static_cast<double>(either.size());
  };
  // Each may take its first rows from a stream. A run that only loses rows has none that the other lacks.
  const bool take_their_own =
      !it.in.reference.fact(&Facts::evaluation_census) && share_in(ours) < 1 && share_in(theirs) < 1;
  if (!take_their_own && share_in(ours) + share_in(theirs) - 1 > tuned::other_evaluation) return std::nullopt;
  return left_out({Topic::other_evaluation, it.name});
}

/// After the gated steps, the gate lets a long evaluation read only its first batches. That explains a whole factor
/// too, since a script may divide by its loader's full length. It explains no NaN but a score's.
std::optional<Excuse> evaluation_was_cut(const Suspect& it) {
  const bool is_cut = it.in.candidate.fact(&Facts::evaluation_cut) || it.in.reference.fact(&Facts::evaluation_cut);
  if (!is_cut || it.series() == nullptr || metric::define(it.name).order != metric::Definition{}.order)
    return std::nullopt;
  const auto& pairs = it.series()->pairs;
  if (it.report.first_bad_step < std::min(it.in.candidate.last_step(), pairs.back().step)) return std::nullopt;
  if (it.report.status == Status::nonfinite && quantity_of(it.name) != Quantity::score) return std::nullopt;
  return left_out({Topic::evaluation_cut, Remark::Names{it.name}});
}

struct ExcuseRule {
  std::optional<Excuse> (*apply)(const Suspect&);
  bool covers_nan = false;
};

/// Each is tried on every metric before the next one is.
constexpr auto excuses = std::to_array<ExcuseRule>({
    {rate_logged_a_step_apart},
    {evaluation_was_cut, true},
    {one_ranks_number, true},
    {estimated_on_other_batches},
    {one_row_apart},
    {few_rows_apart},
    {scaled_in_the_update},
    {loss_is_bookkeeping},
    {rows_cut_or_padded},
    {evaluated_on_other_rows},
});

/// Remarks on one topic that list metrics become one.
void say_once(std::vector<Remark>& list, Remark remark) {
  const auto said = std::ranges::find(list, remark.topic, &Remark::topic);
  const auto* const names = remark.values.empty() ? nullptr : std::get_if<Remark::Names>(&remark.values.front());
  if (said == list.end() || names == nullptr) return list.push_back(std::move(remark));
  std::get<Remark::Names>(said->values.front()).push_back(names->front());
}

}  // namespace

void apply_excuses(const CheckInput& in, Observations& seen) {
  for (const auto& [apply, covers_nan] : excuses) {
    for (auto& [name, report] : seen.metrics) {
      const bool excusable = covers_nan ? failed(report) : report.status == Status::mismatch;
      if (!excusable || in.criteria.insists_on(name) || std::ranges::count(seen.proofs, name, &Diagnosis::metric) > 0)
        continue;
      auto excuse = apply({name, report, in, seen});
      if (!excuse) continue;
      report.status = Status::warning;
      if (excuse->vouches) report.first_bad_step.reset();
      if (excuse->list != nullptr) say_once(seen.*excuse->list, std::move(excuse->remark));
    }
  }
}

}  // namespace gradgate
