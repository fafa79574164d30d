#include "judge/results.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "judge/defaults.hpp"
#include "model/metrics.hpp"
#include "model/quantity.hpp"

namespace gradgate {
namespace {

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
  constexpr int fewest_rows = 8;
  constexpr double most_rows = 5000;
  const double full = full_score(series);
  const auto first = std::span(series.pairs).first(std::min<std::size_t>(series.pairs.size(), 50));
  const double most = std::min(1.0001 / widest_difference(series), most_rows);
  for (int rows = fewest_rows; rows <= most; ++rows) {
    const auto is_whole = [&](double value, double rounding) {
      return std::abs(std::remainder(value / full * rows, 1.0)) <= (rounding / 2 / full + 2e-7) * rows;
    };
    const auto fits = [&](const Pair& pair) {
      return is_whole(pair.reference, pair.rounding) && is_whole(pair.candidate, pair.rounding);
    };
    if (std::ranges::all_of(first, fits)) return rows;
  }
  return 0;
}

bool has_failed(const Judgement& judgement, const char* name) {
  return judgement.metrics.contains(name) && failed(judgement.metrics.at(name));
}

void excuse_training_metrics(const Alignment& alignment, const std::vector<std::string>& differing,
                             Judgement& judgement) {
  std::vector<std::string> excused;
  for (const auto& name : differing) {
    MetricReport& report = judgement.metrics.at(name);
    const Quantity quantity = quantity_of(name);
    // A score of a few rows may be 0/0. Any other NaN is harmless only where the gradients vouch for the run.
    const bool vital = quantity == Quantity::loss || quantity == Quantity::norm ||
                       (quantity != Quantity::score && !judgement.metrics.contains(metric::gradients));
    if (alignment.series.at(name).stage != Stage::training || (vital && report.status == Status::nonfinite)) continue;
    // A few rows make a score twice another by chance, and a number of unknown kind may be a count.
    const bool telling = quantity != Quantity::unknown && (quantity != Quantity::score || report.steps.size() >= 4);
    if (telling && is_whole_multiple(report)) continue;
    report.status = Status::warning;
    excused.push_back(name);
  }
  // Where the training itself differs, so does all that it logs.
  const bool follows =
      has_failed(judgement, judgement.metrics.contains(metric::gradients) ? metric::gradients : metric::loss);
  if (excused.empty() || follows) return;
  judgement.warnings.push_back(fmt::format(
      "the runs differ in `{}`. That fails nothing, since what is logged beside the training loss may be one rank's or "
      "one micro-batch's. To gate it, name it under `require`",
      fmt::join(excused, "`, `")));
}

void excuse_flipped_rows(const Alignment& alignment, const std::vector<std::string>& differing, Judgement& judgement) {
  std::vector<std::string> scores;
  // Round-off flips the rows whose two best classes are that close: about this share of them at most.
  double allowed = is_low(judgement.precision) ? 2e-2 : 2e-4;
  for (const auto& name : differing) {
    if (quantity_of(name) != Quantity::score || judgement.metrics.at(name).status != Status::mismatch) continue;
    if (alignment.series.at(name).stage == Stage::training) continue;
    scores.push_back(name);
  }
  std::vector<std::string> excused;
  const auto excuse = [&](const std::string& name) {
    judgement.metrics.at(name).status = Status::warning;
    excused.push_back(name);
  };
  for (const auto& name : scores) {
    const int rows = rows_if_one_apart(alignment.series.at(name));
    if (rows == 0) continue;
    excuse(name);
    // The same row moves a score of one class, such as F1, further.
    allowed = std::max(allowed, std::min(4.0 / rows, 0.2));
  }
  for (const auto& name : scores) {
    if (failed(judgement.metrics.at(name)) && widest_difference(alignment.series.at(name)) <= allowed) excuse(name);
  }
  if (excused.empty()) return;
  judgement.warnings.push_back(fmt::format(
      "the runs differ in `{}`, but by no more than round-off can, where it changes the prediction for a row",
      fmt::join(excused, "`, `")));
}

/// nanoGPT and its kin estimate a training and a validation loss together, on batches that they draw at random. Where
/// the first differs though the gradients agree, those are other batches.
void excuse_estimate(const std::vector<std::string>& differing, Judgement& judgement) {
  const auto estimate = judgement.metrics.find("train_loss");
  if (estimate == judgement.metrics.end() || estimate->second.status != Status::warning) return;
  if (std::ranges::count(differing, metric::eval_loss) == 0 || !judgement.metrics.contains(metric::gradients)) return;
  MetricReport& report = judgement.metrics.at(metric::eval_loss);
  if (report.status != Status::mismatch || report.steps != estimate->second.steps || is_whole_multiple(report)) return;
  report.status = Status::warning;
  judgement.coverage.left_out.emplace_back("`eval_loss`, which is estimated on other batches in each run");
}

}  // namespace

bool is_whole_multiple(const MetricReport& report) {
  const double ratio = report.candidate.front() / report.reference.front();
  const double factor = std::round(std::max(ratio, 1 / ratio));
  if (!(factor >= 2 && factor <= 1e6)) return false;
  for (std::size_t i = 0; i < report.steps.size(); ++i) {
    const double scaled = report.candidate[i] / report.reference[i] * (ratio > 1 ? 1 / factor : factor);
    if (!(std::abs(scaled - 1) <= std::min(factor * report.thresholds[i], 0.01))) return false;
  }
  return true;
}

bool only_a_result_differs(const Judgement& judgement) {
  const auto gradients = judgement.metrics.find(metric::gradients);
  if (!judgement.first_divergence || gradients == judgement.metrics.end()) return false;
  const std::string& name = judgement.first_divergence->metric;
  return gradients->second.status == Status::pass && judgement.metrics.contains(name) &&
         (name == metric::eval_loss || metric::define(name).name.empty());
}

void excuse_own_metrics(const Alignment& alignment, const Criteria& criteria, Judgement& judgement) {
  std::vector<std::string> differing;
  for (const auto& [name, report] : judgement.metrics) {
    if (failed(report) && !criteria.insists_on(name) && alignment.series.contains(name)) differing.push_back(name);
  }
  excuse_training_metrics(alignment, differing, judgement);
  excuse_estimate(differing, judgement);
  excuse_flipped_rows(alignment, differing, judgement);
}

}  // namespace gradgate
