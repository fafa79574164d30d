#include "model/sketch.hpp"

#include <bit>
#include <boost/beast/core/detail/base64.hpp>
#include <cmath>

namespace gradgate {

Sketch Sketch::plus(const Sketch& other, double factor) const {
  Sketch sum;
  for (std::size_t i = 0; i < values.size(); ++i) sum.values[i] = values[i] + factor * other.values[i];
  return sum;
}

double Sketch::dot(const Sketch& other) const {
  double sum = 0;
  for (std::size_t i = 0; i < values.size(); ++i) sum += values[i] * other.values[i];
  return sum / static_cast<double>(values.size());
}

double Sketch::norm() const { return std::sqrt(dot(*this)); }

std::optional<Sketch> Sketch::from_base64(std::string_view text) {
  static_assert(std::endian::native == std::endian::little);
  if (text.size() != base64_size || !text.ends_with("==")) return std::nullopt;
  Sketch sketch;
  text.remove_suffix(2);
  const auto decoded = boost::beast::detail::base64::decode(sketch.values.data(), text.data(), text.size());
  if (decoded.first != sizeof sketch.values) return std::nullopt;
  return sketch;
}

}  // namespace gradgate
