#include "logs/line_fields.hpp"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <utility>

#include "common/text.hpp"
#include "model/metrics.hpp"
#include "model/quantity.hpp"

namespace gradgate::logs {
namespace {

bool is_any_word(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, lower(word)) != words.end();
}

}  // namespace

Column& column_of(const Labelled& each, Collector& collector) {
  Column& single = collector.column(each.label);
  if (each.qualifier.empty()) return single;
  Column& both = collector.column(each.words());
  if (both.matters() && both.meaning.rank < Meaning::guessed) return both;
  if (single.meaning.rank < Meaning::usual) return single;
  if (is_any_word(each.qualifier, {"info", "debug", "warning", "with", "and", "the", "current", "ms", "s", "sec"})) {
    return single;
  }
  const bool general = each.label.size() == 4 && is_loss_or_norm(single);
  return general || !single.matters() || is_any_word(each.qualifier, {"max", "min", "clipped", "best", "final"})
             ? both
             : single;
}

std::optional<Number> number_of(const Labelled& each, const Column& column) {
  auto text = each.value;
  if (text.size() > 1 && text.ends_with('.')) text.remove_suffix(1);
  if (const auto slash = text.find('/'); slash != std::string_view::npos && column.meaning.role != Role::metric) {
    const auto whole = parse_number(text.substr(slash + 1));
    text = text.substr(0, slash);  // 3/100
    const auto part = parse_number(text);
    if (column.own.quantity == Quantity::score && part && whole) return stored_number(part->value / whole->value);
  }
  if (const auto number = parse_number(text)) return number;
  if (column.whole()) return parse_grouped_number(text);
  // Of a number that is not known, 1,234 is more likely a count.
  const auto grouped = is_measured(column) ? std::nullopt : parse_grouped_number(text);
  return grouped ? grouped : parse_comma_number(text);
}

bool may_count(const Labelled& each) {
  return each.qualifier.empty() || !is_any_word(each.qualifier, {"per", "total", "max", "warmup", "skipped", "nan",
                                                                 "of", "accumulation", "micro"});
}

bool is_measured(const Column& column) {
  if (column.matters()) return column.meaning.role == Role::metric;
  return column.own.quantity != Quantity::incidental && column.own.quantity != Quantity::unknown;
}

bool is_loss_or_norm(const Column& column) {
  return column.own.quantity == Quantity::loss || column.own.quantity == Quantity::norm ||
         column.meaning.metric == metric::loss || column.meaning.metric == metric::grad_norm;
}

Phase phase_of(std::string_view line, std::span<const Labelled> values, Collector& collector) {
  constexpr std::size_t reach = 48;
  const auto first =
      std::ranges::find_if(values, [&](const Labelled& each) { return is_measured(column_of(each, collector)); });
  if (first == values.end()) return Phase::training;
  const auto end = static_cast<std::size_t>(first->begin() - line.data());
  const auto before = line.substr(0, end).substr(end - std::min(end, reach));
  if (std::ranges::none_of(std::array{"al", "AL", "est", "EST"},
                           [&](const char* part) { return contains(before, part); })) {
    return Phase::training;
  }
  Phase phase = Phase::training;
  for (const auto* at = before.begin(); at != before.end();) {
    // `test_model.py` and `eval_steps` are no such words.
    const auto in_word = [](char letter) {
      return is_letter(letter) || is_digit(letter) || contains("_./-", {&letter, 1});
    };
    const auto* const start = std::find_if(at, before.end(), is_letter);
    at = std::find_if_not(start, before.end(), in_word);
    if (start != line.begin() && in_word(start[-1])) continue;
    std::string word = lower({start, at});
    while (word.ends_with('.')) word.pop_back();
    // Nor is `valid` in `valid tokens 512`.
    const auto qualifies = [&](const Labelled& each) {
      return each.qualifier.data() == start && !collector.column(each.label).matters();
    };
    if (std::any_of(values.begin(), first, qualifies)) continue;
    if (marks_evaluation(word)) phase = Phase::validation;
    if (word == "test" || word == "testing") phase = Phase::test;
    if (word == "train" || word == "training") phase = Phase::training;
  }
  // `Evaluation at step 5: train loss 0.5, val loss 0.6` names its own parts.
  return contains(lower(first->words()), "train") ? Phase::training : phase;
}

std::string ResultNames::operator()(const Column& column) {
  if (column.is_result()) return column.name;
  if (phase_ == Phase::training) return {};
  const std::string prefix = phase_ == Phase::test ? "test_" : "eval_";
  const bool is_loss = column.meaning.metric == metric::loss || column.name == "loss value";
  if (is_loss && !std::exchange(has_loss_, true)) return prefix + "loss";
  const bool is_result = is_measured(column) && (is_loss || !column.matters()) && column.own.name != "loss";
  return is_result && !contains(lower(column.name), "train") ? prefix + column.own.name : "";
}

std::optional<double> printing_rank(std::string_view line, std::span<const Labelled> values) {
  for (const std::string_view prefix : {"[rank", "[default"}) {
    if (!line.starts_with(prefix)) continue;
    if (const auto rank = parse_number(line.substr(prefix.size(), line.find(']') - prefix.size()))) return rank->value;
  }
  for (const Labelled& each : values) {
    if (each.label != "rank" && each.label != "Rank" && each.label != "RANK") continue;
    if (const auto rank = parse_number(each.value.substr(0, each.value.find('/')))) return rank->value;
  }
  return std::nullopt;
}

}  // namespace gradgate::logs
