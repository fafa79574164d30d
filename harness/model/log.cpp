#include "model/log.hpp"

#include <algorithm>

#include "model/metrics.hpp"

namespace gradgate {

std::int64_t usual_interval(const std::vector<Point>& points) {
  if (points.size() < 2) return 0;
  const bool extra_first = points.size() > 2 && points[0].step <= 1 && points[2].step == 2 * points[1].step;
  std::map<std::int64_t, std::size_t> counts;
  for (std::size_t i = extra_first ? 2 : 1; i < points.size(); ++i) ++counts[points[i].step - points[i - 1].step];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

std::int64_t last_training_step(const Log& log) {
  std::int64_t last = 0;
  for (const char* name : {metric::loss, metric::grad_norm}) {
    const auto found = log.series.find(name);
    if (found != log.series.end() && !found->second.points.empty())
      last = std::max(last, found->second.points.back().step);
  }
  return last;
}

bool is_result(const std::string& name, const Series& series) {
  return name == metric::eval_loss || series.stage == Stage::evaluation;
}

}  // namespace gradgate
