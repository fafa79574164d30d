#include "model/log.hpp"

#include <algorithm>

namespace gradgate {

std::int64_t usual_interval(const std::vector<Point>& points) {
  if (points.size() < 2) return 0;
  const bool extra_first = points.size() > 2 && points[0].step <= 1 && points[2].step == 2 * points[1].step;
  std::map<std::int64_t, std::size_t> counts;
  for (std::size_t i = extra_first ? 2 : 1; i < points.size(); ++i) ++counts[points[i].step - points[i - 1].step];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace gradgate
