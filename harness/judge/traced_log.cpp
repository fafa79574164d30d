#include "judge/traced_log.hpp"

#include <algorithm>

#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// Whether the log ends within one of its intervals of the trace's last step.
bool counts_updates(const Run& run) {
  const auto loss = run.log.series.find(metric::loss);
  const std::int64_t interval = loss == run.log.series.end() ? 0 : usual_interval(loss->second.points);
  const std::int64_t ahead = run.trace.last_step() - last_training_step(run.log);
  return ahead >= 0 && ahead <= std::max<std::int64_t>(interval, 1);
}

/// Spreads the values over the trace's steps as they lie among the log's own, or evenly if it has none.
void move_to_trace(std::vector<Point>& points, std::int64_t log_ends, std::int64_t trace_ends) {
  for (std::size_t i = 0; i < points.size(); ++i) {
    const double share = log_ends > 0 ? static_cast<double>(points[i].step) / static_cast<double>(log_ends)
                                      : static_cast<double>(i + 1) / static_cast<double>(points.size());
    points[i].step = static_cast<std::int64_t>(std::min(share, 1.0) * static_cast<double>(trace_ends));
  }
}

/// A name for it that leaves the gate's own free for what the trace has.
std::string own_metric_name(const std::string& name, const Series& series) {
  return series.stage == Stage::stated ? "logged_" + name : name;
}

}  // namespace

Log log_beside_trace(const Run& run, const std::vector<const Run*>& all) {
  Log log = run.log;
  if (std::ranges::any_of(all, [](const Run* each) { return each->trace.last_step() == 0; })) return log;
  const std::int64_t ends = last_training_step(log);
  const bool alike = std::ranges::all_of(all, [&](const Run* each) { return last_training_step(each->log) == ends; });
  const bool by_updates = std::ranges::all_of(all, [](const Run* each) { return counts_updates(*each); });
  const bool inferred = std::ranges::all_of(all, [](const Run* each) { return each->log.steps_inferred; });
  const bool unsure = !by_updates && (inferred || !alike);

  std::map<std::string, Series> kept;
  for (auto& [name, series] : log.series) {
    if (unsure && is_result(name, series)) {
      series.unplaced.insert(series.unplaced.begin(), series.points.begin(), series.points.end());
      series.points.clear();
      std::ranges::stable_sort(series.unplaced, {}, &Point::step);
    }
    if (unsure || ends == 0) move_to_trace(series.unplaced, ends, run.trace.last_step());
    if (is_result(name, series) || series.points.empty() || (!inferred && (series.stage == Stage::stated || !unsure))) {
      kept[name] = std::move(series);
    } else if (unsure || log.counts_epochs || metric::define(name).exact) {
      log.passed_over.push_back({.name = own_metric_name(name, series), .why = PassedOver::Why::ambiguous});
    } else {
      const std::string own_name = own_metric_name(name, series);
      series.stage = Stage::training;
      kept[own_name] = std::move(series);
    }
  }
  log.series = std::move(kept);
  if (inferred) log.counts_lines = log.counts_epochs = false;
  return log;
}

}  // namespace gradgate
