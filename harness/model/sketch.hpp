#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace gradgate {

/// A linear sketch of a tensor: see docs/reference/trace-format.md. Arithmetic on sketches is arithmetic on their
/// tensors.
struct Sketch {
  std::array<double, 128> values{};

  /// `this + factor * other`
  [[nodiscard]] Sketch plus(const Sketch& other, double factor = 1) const;
  [[nodiscard]] Sketch minus(const Sketch& other) const { return plus(other, -1); }

  /// Estimates of the tensors' inner product and Euclidean norm.
  [[nodiscard]] double dot(const Sketch& other) const;
  [[nodiscard]] double norm() const;

  bool operator==(const Sketch&) const = default;

  static constexpr std::size_t base64_size = 1368;
  static std::optional<Sketch> from_base64(std::string_view text);
};

}  // namespace gradgate
