#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "scenario/node.hpp"

namespace gradgate {

/// An entry of `derive`: whole numbers and names, with + - * / // %, brackets, `min` and `max`.
class Expression {
 public:
  /// Throws InputError.
  explicit Expression(Node source);

  [[nodiscard]] const Node& source() const { return source_; }
  [[nodiscard]] Names names() const;

  /// Nothing if a `/` leaves a remainder. Throws InputError for a value that is no whole number, or an overflow.
  [[nodiscard]] std::optional<std::int64_t> evaluate(const Params& params) const;

 private:
  [[noreturn]] void fail(const std::string& problem) const;
  bool take(std::string_view token);
  void read_sum();
  void read_product();
  void read_operand();
  [[nodiscard]] std::optional<std::int64_t> apply(const std::string& operation, std::int64_t a, std::int64_t b) const;

  Node source_;
  std::size_t at_ = 0;
  Names postfix_;
};

}  // namespace gradgate
