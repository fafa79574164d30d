#include "explain/ratios.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "model/axes.hpp"

namespace gradgate {
namespace {

using Sizes = std::vector<std::pair<std::string, double>>;

double axis_size(const Json& params, const char* name) {
  return params.contains(name) && params[name].is_number() ? params[name].get<double>() : 1;
}

/// The layout's sizes and their roots, and then its products, which are rarer.
std::array<Sizes, 2> expressions_in(const Json& params) {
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
  Sizes products{{"(" + data_name + "·accumulation)", data * accumulation}};
  for (const auto& [name, size] : axes) {
    roots.emplace_back("√" + name, std::sqrt(size));
    products.emplace_back(name + "²", size * size);
  }
  axes.insert(axes.end(), roots.begin(), roots.end());
  return {axes, products};
}

std::vector<std::string> names_among(const Sizes& sizes, double ratio) {
  constexpr double tolerance = 0.01;
  std::vector<std::string> names;
  for (const auto& [name, size] : sizes) {
    if (size <= 1) continue;
    if (std::abs(ratio / size - 1) <= tolerance) names.push_back(name);
    if (std::abs(ratio * size - 1) <= tolerance) names.push_back("1/" + name);
  }
  return names;
}

}  // namespace

std::vector<std::string> ratio_names(double ratio, const Json& params, std::size_t micro_batches) {
  const auto [simple, products] = expressions_in(params);
  auto names = names_among(simple, ratio);
  if (names.empty()) names = names_among({{"the number of micro-batches", static_cast<double>(micro_batches)}}, ratio);
  return names.empty() ? names_among(products, ratio) : names;
}

bool ratio_fits(const std::string& name, double ratio, const Json& params) {
  return std::ranges::any_of(expressions_in(params), [&](const Sizes& sizes) {
    return std::ranges::count(names_among(sizes, ratio), name) > 0;
  });
}

}  // namespace gradgate
