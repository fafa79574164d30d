#include "logs/points.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "common/text.hpp"
#include "logs/text_source.hpp"

namespace gradgate::logs {
namespace {

/// Ranks print in any order, so only the mean is the same in every run.
void average_repeats(Series& series, Log& log) {
  auto& points = series.points;
  std::ranges::stable_sort(points, {}, &Point::step);
  std::size_t kept = 0;
  std::size_t differing = 0;
  for (std::size_t begin = 0, end = 0; begin < points.size(); begin = end) {
    double sum = 0;
    bool equal = true;
    for (; end < points.size() && points[end].step == points[begin].step; ++end) {
      sum += points[end].value;
      equal = equal && (end == begin || points[end].value == points[begin].value);
    }
    points[kept] = points[begin];
    if (!equal) points[kept].value = sum / static_cast<double>(end - begin);
    differing += equal ? 0 : 1;
    ++kept;
  }
  points.resize(kept);
  if (differing == 0) return;
  log.warnings.push_back(fmt::format("`{}` has several values at {}, as from several ranks; their mean is used",
                                     excerpt(series.logged_as), counted(differing, "step")));
}

/// A resume takes the run back to a checkpoint: what was logged after that was abandoned.
void drop_abandoned(Series& series, Log& log) {
  auto& points = series.points;
  const std::size_t logged = points.size();
  std::size_t kept = 0;
  std::size_t nonfinite = 0;
  for (Point point : points) {
    if (kept > 0 && points[kept - 1].step == point.step && !std::isfinite(points[kept - 1].value)) {
      point.value = points[--kept].value;  // Logged twice in a row: no resume made that good.
    }
    while (kept > 0 && points[kept - 1].step >= point.step) nonfinite += std::isfinite(points[--kept].value) ? 0 : 1;
    points[kept++] = point;
  }
  points.resize(kept);
  log.notes.push_back(fmt::format("`{}` repeats steps, as after a resume: the later values are used, {} of {} points",
                                  excerpt(series.logged_as), kept, logged));
  if (nonfinite == 0) return;
  log.warnings.push_back(fmt::format("`{}` was NaN or infinite at {} that a resume abandoned",
                                     excerpt(series.logged_as), counted(nonfinite, "step")));
}

/// Rows that were only sorted another way, as a spreadsheet does, have each step once.
bool sort_if_distinct(std::vector<Point>& points) {
  auto sorted = points;
  std::ranges::stable_sort(sorted, {}, &Point::step);
  if (std::ranges::adjacent_find(sorted, {}, &Point::step) != sorted.end()) return false;
  points = std::move(sorted);
  return true;
}

}  // namespace

void mark_windows(std::vector<Point>& points) {
  constexpr std::int64_t widest = std::numeric_limits<std::int32_t>::max();
  const std::int64_t interval = points.size() > 1 ? std::min(usual_interval(points), widest) : widest;
  const bool extra_first = points.size() == 2 && points[0].step == 1;
  std::int64_t previous = 0;
  for (Point& point : points) {
    point.window =
        static_cast<std::int32_t>(std::clamp<std::int64_t>(point.step - previous, 1, extra_first ? widest : interval));
    previous = point.step;
  }
}

void settle_repeats(Series& series, bool from_ranks, Log& log) {
  auto& points = series.points;
  std::size_t turns = 0;
  for (std::size_t i = 1; i < points.size(); ++i) turns += points[i].step <= points[i - 1].step ? 1 : 0;
  if (turns == 0 || sort_if_distinct(points)) return;
  // Resumes are few. Ranks, or micro-batches, repeat step after step.
  if (from_ranks || (turns >= 2 && 4 * turns >= points.size())) {
    average_repeats(series, log);
  } else {
    drop_abandoned(series, log);
  }
}

}  // namespace gradgate::logs
