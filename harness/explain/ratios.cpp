#include "explain/ratios.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <utility>

#include "model/axes.hpp"

namespace gradgate {
namespace {

double axis_size(const Json& params, const char* name) {
  return params.contains(name) && params[name].is_number() ? params[name].get<double>() : 1;
}

}  // namespace

std::vector<std::string> ratio_names(double ratio, const Json& params, double tolerance) {
  using Sizes = std::vector<std::pair<std::string, double>>;
  const double world = axis_size(params, "world_size");
  const double accumulation = axis_size(params, "accumulation");
  Sizes axes{{"accumulation", accumulation}};
  double data = world;
  for (const auto& [name, splits, on_one_device] : axis::table) {
    if (splits != axis::Splits::model) continue;
    axes.emplace_back(name, axis_size(params, name));
    data /= axes.back().second;
  }
  const std::string data_name = data == world ? "world_size" : "data_parallel";
  axes.insert(axes.begin(), {data_name, data});
  if (data != world && data > 1) axes.emplace_back("world_size", world);

  Sizes roots;
  Sizes squares;
  for (const auto& [name, size] : axes) {
    roots.emplace_back("√" + name, std::sqrt(size));
    squares.emplace_back(name + "²", size * size);
  }
  if (data > 1 && accumulation > 1)
    squares.insert(squares.begin(), {"(" + data_name + "·accumulation)", data * accumulation});
  axes.insert(axes.end(), roots.begin(), roots.end());

  // Products are rare, so they are named only when nothing simpler fits.
  std::vector<std::string> names;
  for (const Sizes* tier : {&axes, &squares}) {
    for (const auto& [name, size] : *tier) {
      if (size <= 1) continue;
      if (std::abs(ratio / size - 1) <= tolerance) names.push_back(name);
      if (std::abs(ratio * size - 1) <= tolerance) names.push_back("1/" + name);
    }
    if (!names.empty()) break;
  }
  return names;
}

std::string times(const std::vector<std::string>& names, double ratio) {
  if (names.empty()) return fmt::format("{:.{}g} ×", ratio, std::abs(ratio - 1) < 0.01 ? 7 : 4);
  return names.size() == 1 ? names.front() + " ×"
                           : fmt::format("({}, which are equal here) ×", fmt::join(names, " or "));
}

}  // namespace gradgate
