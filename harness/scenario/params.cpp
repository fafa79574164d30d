#include "scenario/params.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace gradgate {
namespace {

template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number number{};
  const char* const first = std::to_address(text.begin());
  const char* const last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(first, last, number);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

}  // namespace

Value Value::parse(std::string_view text) {
  Value value{.text = std::string(text), .json = text};
  if (text == "true" || text == "false") {
    value.json = text == "true";
  } else if (const auto whole = parse_number<std::int64_t>(text)) {
    value.json = *whole;
  } else if (const auto real = parse_number<double>(text); real && std::isfinite(*real)) {
    value.json = *real;
  }
  return value;
}

Value Value::of(const Json& scalar) {
  return {.text = scalar.is_string() ? scalar.get<std::string>() : scalar.dump(), .json = scalar};
}

bool Value::operator==(const Value& other) const { return text == other.text || json == other.json; }

void Params::set(const std::string& name, Value value) {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  if (entry == entries_.end()) {
    entries_.emplace_back(name, std::move(value));
  } else {
    entry->second = std::move(value);
  }
}

const Value* Params::find(std::string_view name) const {
  const auto entry = std::ranges::find(entries_, name, &Entry::first);
  return entry == entries_.end() ? nullptr : &entry->second;
}

std::int64_t Params::integer(std::string_view name, std::int64_t fallback) const {
  const Value* value = find(name);
  return value != nullptr && value->json.is_number_integer() ? value->json.get<std::int64_t>() : fallback;
}

Json Params::to_json() const {
  Json object = Json::object();
  for (const auto& [name, value] : entries_) object[name] = value.json;
  return object;
}

}  // namespace gradgate
