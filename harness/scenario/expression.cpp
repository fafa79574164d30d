#include "scenario/expression.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "scenario/placeholders.hpp"

namespace gradgate {
namespace {

constexpr std::size_t max_expression_length = 500;

/// In the postfix form an operation is marked, so that `min` cannot be taken for a name.
constexpr char operation_mark = '@';

}  // namespace

Expression::Expression(Node source) : source_(std::move(source)) {
  if (source_.as_text().size() > max_expression_length) {
    fail(fmt::format("is over the limit of {} characters", max_expression_length));
  }
  read_sum();
  take("");
  if (at_ < source_.text.size())
    fail(fmt::format("cannot be read at `{}`; use + - * / // %", source_.text.substr(at_)));
}

void Expression::fail(const std::string& problem) const {
  source_.fail(fmt::format("the expression for `{}` {}", source_.key, problem));
}

bool Expression::take(std::string_view token) {
  at_ = std::min(source_.text.find_first_not_of(" \t\n", at_), source_.text.size());
  if (source_.text.compare(at_, token.size(), token) != 0) return false;
  at_ += token.size();
  return true;
}

void Expression::read_sum() {
  read_product();
  while (take("+") || take("-")) {
    const char sign = source_.text[at_ - 1];
    read_product();
    postfix_.push_back({operation_mark, sign});
  }
}

void Expression::read_product() {
  read_operand();
  while (take("*") || take("/") || take("%")) {
    std::string operation{operation_mark, source_.text[at_ - 1]};
    if (operation.ends_with('/') && take("/")) operation += '/';
    read_operand();
    postfix_.push_back(operation);
  }
}

void Expression::read_operand() {
  const auto expect = [&](std::string_view token) {
    if (!take(token)) fail(fmt::format("needs a `{}` after `{}`", token, source_.text.substr(0, at_)));
  };
  if (take("-")) {
    postfix_.emplace_back("0");
    read_operand();
    postfix_.push_back({operation_mark, '-'});
    return;
  }
  if (take("(") || take("{")) {
    const bool round = source_.text[at_ - 1] == '(';
    read_sum();
    expect(round ? ")" : "}");
    return;
  }
  std::string word;
  const std::string& text = source_.text;
  while (at_ < text.size() && (std::isalnum(static_cast<unsigned char>(text[at_])) != 0 || text[at_] == '_')) {
    word += text[at_++];
  }
  if ((word == "min" || word == "max") && take("(")) {
    read_sum();
    expect(",");
    read_sum();
    expect(")");
    word.insert(0, 1, operation_mark);
  } else if (!is_identifier(word) && !Value::parse(word).json.is_number_integer()) {
    fail(fmt::format("needs a name or a whole number after `{}`", text.substr(0, at_ - word.size())));
  }
  postfix_.push_back(word);
}

Names Expression::names() const {
  Names names;
  std::ranges::copy_if(postfix_, std::back_inserter(names), is_identifier);
  return names;
}

std::optional<std::int64_t> Expression::apply(const std::string& operation, std::int64_t a, std::int64_t b) const {
  if (operation == "min") return std::min(a, b);
  if (operation == "max") return std::max(a, b);
  std::int64_t result = 0;
  if ((operation == "+" && __builtin_add_overflow(a, b, &result)) ||
      (operation == "-" && __builtin_sub_overflow(a, b, &result)) ||
      (operation == "*" && __builtin_mul_overflow(a, b, &result)) || a == INT64_MIN) {
    fail("overflows; use smaller numbers");
  }
  if (operation == "+" || operation == "-" || operation == "*") return result;
  if (b == 0) fail("divides by zero; guard it with max(…, 1)");
  // Rounded down, as in Python.
  const bool behind = a % b != 0 && (a < 0) != (b < 0);
  if (operation == "%") return (a % b) + (behind ? b : 0);
  if (operation == "/" && a % b != 0) return std::nullopt;
  return (a / b) - (behind ? 1 : 0);
}

std::optional<std::int64_t> Expression::evaluate(const Params& params) const {
  std::vector<std::int64_t> stack;
  for (const std::string& token : postfix_) {
    if (token.starts_with(operation_mark)) {
      const std::int64_t right = stack.back();
      stack.pop_back();
      const auto result = apply(token.substr(1), stack.back(), right);
      if (!result) return std::nullopt;
      stack.back() = *result;
      continue;
    }
    const Value* value = params.find(token);
    const Json number = Value::parse(value == nullptr ? token : value->text).json;
    if (!number.is_number_integer()) {
      fail(value == nullptr ? fmt::format("uses `{}`, which some cells lack; give it a value in `params`", token)
                            : fmt::format("needs a whole number, but `{}` is `{}`", token, value->text));
    }
    stack.push_back(number.get<std::int64_t>());
  }
  return stack.back();
}

}  // namespace gradgate
