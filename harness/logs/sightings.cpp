#include "logs/sightings.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "logs/log_limits.hpp"
#include "logs/names.hpp"
#include "logs/number.hpp"
#include "logs/pattern.hpp"

namespace gradgate::logs {
namespace {

bool is_labelled(const char* at, std::span<const Labelled> values) {
  return std::ranges::any_of(values,
                             [&](const Labelled& each) { return at >= each.begin() && at < each.value.data(); });
}

bool has_unlabelled_word(std::string_view text, std::span<const Labelled> values) {
  for (const std::string_view part : std::array{"oss", "orm", "OSS", "ORM"}) {
    for (auto at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) {
      if (!is_labelled(&text[at], values)) return true;
    }
  }
  return false;
}

}  // namespace

void Sightings::see(const std::string& name, double value, std::size_t line) {
  if (by_name_.size() >= limit::own_metrics && !by_name_.contains(name)) return;
  Sighting& sighting = by_name_[name];
  if (sighting.count++ == 0 || (!sighting.nonfinite && !std::isfinite(value))) sighting.line = line;
  sighting.nonfinite = sighting.nonfinite || !std::isfinite(value);
}

void Sightings::search(std::string_view text, std::span<const Labelled> values, std::size_t line) {
  text = text.substr(0, limit::matched_line_bytes);
  if (!has_unlabelled_word(text, values)) return;
  static const boost::regex mention(
      R"((?<![\w/])(?:(?<value>nan|inf) (?:in )?(?<name>loss)\b|)"
      R"((?<name>(?:[a-z]{1,20}[_/]){0,3}(?:loss|g?norm)(?:[_/]\w{1,20})?)(?:\([\w ]{1,12}\)|\[\w{1,12}\])?)"
      R"((?:[^\w.]{1,4}(?:is|was|of|became|now|value))?\W{1,8}?(?<value>\d{1,20}\.\d{1,20}|nan\b|inf\b)))",
      boost::regex::icase);
  for (boost::cregex_iterator match(text.data(), text.data() + text.size(), mention), end; match != end; ++match) {
    const OwnMetric own = own_metric((*match)["name"].str());
    if (own.quantity == Quantity::incidental || is_labelled((*match)["name"].first, values)) continue;
    see(own.name, parse_number((*match)["value"].str()).value_or(Number{}).value, line);
  }
}

void Sightings::report(PassedOver::Why why, Log& log) const {
  for (const auto& [name, sighting] : by_name_) {
    log.passed_over.push_back(
        {name, sighting.count > 1 ? why : PassedOver::Why::summary, sighting.line, sighting.nonfinite});
  }
}

}  // namespace gradgate::logs
