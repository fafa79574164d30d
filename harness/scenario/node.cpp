#include "scenario/node.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/error.hpp"
#include "common/text.hpp"

namespace gradgate {
namespace {

int line_holding(const Origin& origin, int first_line, std::string_view part) {
  const auto lines = split(origin.text, '\n');
  for (auto line = static_cast<std::size_t>(first_line); line <= lines.size(); ++line) {
    if (contains(lines[line - 1], part)) return static_cast<int>(line);
  }
  return first_line;
}

std::string nearest_or_all(std::string_view word, const Names& choices) {
  const std::string near = suggestion(word, choices);
  return near.empty() ? fmt::format("; choose from {}", fmt::join(choices, ", ")) : near;
}

}  // namespace

std::optional<bool> parse_flag(std::string_view text) {
  const std::string word = lower(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

Value whole_value(std::string_view text) {
  return Value::parse(text.ends_with(".0") ? text.substr(0, text.size() - 2) : text);
}

Node Node::of(const Value& value) {
  return {.kind = Kind::scalar, .text = value.text, .quoted = value.json.is_string()};
}

Node Node::empty(Kind kind, bool flow) { return {.kind = kind, .flow = flow}; }

Node Node::from_option(const std::string& option, const std::string& word) {
  Node node{.kind = Kind::scalar, .origin = std::make_shared<Origin>(Origin{.label = option + " " + word})};
  const auto equals = word.find('=');
  node.key = trim(std::string_view(word).substr(0, equals));
  if (equals == std::string::npos || node.key.empty()) node.fail("write it as NAME=VALUE");
  node.text = trim(std::string_view(word).substr(equals + 1));
  return node;
}

void Node::fail(const std::string& message, std::string_view near) const {
  if (!origin) throw InputError(message);
  if (line == 0) throw InputError(fmt::format("{}: {}", origin->label, message));
  throw InputError(fmt::format("{}:{}: {}", origin->label, line_holding(*origin, line, near), message));
}

void Node::fail_type(std::string_view wanted) const {
  std::string found = fmt::format("`{}`", text.substr(0, 80));
  if (kind == Kind::null) found = "empty";
  if (kind == Kind::list) found = "a list";
  if (kind == Kind::map) found = "a mapping";
  fail(fmt::format("{} must be {}, not {}", key.empty() ? "a scenario" : "`" + key + "`", wanted, found));
}

const Node* Node::find(std::string_view name) const {
  if (kind != Kind::map) return nullptr;
  const auto child = std::ranges::find(children, name, &Node::key);
  return child == children.end() ? nullptr : &*child;
}

Node* Node::find(std::string_view name) {
  const auto child = std::ranges::find(children, name, &Node::key);
  return kind != Kind::map || child == children.end() ? nullptr : &*child;
}

const Node& Node::at(std::string_view name, std::string_view example) const {
  const Node* child = find(name);
  if (child == nullptr) fail(fmt::format("`{0}` is missing; add it, as in `{0}: {1}`", name, example));
  return *child;
}

Node& Node::set(const std::string& name, Node value) {
  value.key = name;
  if (Node* child = find(name)) return *child = std::move(value);
  return children.emplace_back(std::move(value));
}

void Node::erase(std::string_view name) {
  std::erase_if(children, [&](const Node& child) { return child.key == name; });
}

void Node::allow_only(const Names& keys) const {
  for (const Node& child : as_map()) {
    if (std::ranges::find(keys, child.key) != keys.end()) continue;
    child.fail(fmt::format("unknown key `{}`{}{}", child.key, key.empty() ? "" : " in `" + key + "`",
                           nearest_or_all(child.key, keys)));
  }
}

const std::vector<Node>& Node::as_map() const {
  if (kind != Kind::map) fail_type("a mapping (`name: value`, with a space after the colon)");
  return children;
}

std::vector<Node> Node::as_list() const {
  if (kind == Kind::null) fail_type("a list");
  std::vector<Node> items = kind == Kind::list ? children : std::vector{*this};
  for (Node& item : items) item.key = key;
  return items;
}

const std::string& Node::as_text() const {
  if (kind == Kind::null && contains(key, ":")) fail(fmt::format("put a space after the colon in `{}`", key));
  if (kind == Kind::null) fail(fmt::format("`{}` has no value; give one, in quotes if it is `null` or empty", key));
  if (kind != Kind::scalar) fail_type("one value");
  return text;
}

Value Node::as_value() const { return quoted ? Value::of(as_text()) : Value::parse(as_text()); }

bool Node::as_flag() const {
  const auto flag = parse_flag(text);
  if (!flag) fail_type("true or false");
  return *flag;
}

std::int64_t Node::as_integer(std::int64_t least, std::int64_t most) const {
  const Json number = whole_value(text).json;
  if (!number.is_number_integer() || number < least) fail_type(fmt::format("a whole number, {} or more", least));
  if (number > most) fail_type(fmt::format("at most {}", most));
  return number.get<std::int64_t>();
}

double Node::as_number() const {
  const Json number = Value::parse(text).json;
  if (!number.is_number()) fail_type("a number");
  return number.get<double>();
}

std::size_t Node::as_choice(const Names& choices) const {
  const auto choice = std::ranges::find(choices, as_text());
  if (choice == choices.end()) fail(fmt::format("`{}` cannot be `{}`{}", key, text, nearest_or_all(text, choices)));
  return static_cast<std::size_t>(choice - choices.begin());
}

}  // namespace gradgate
