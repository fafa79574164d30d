#include "logs/collector.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "common/error.hpp"
#include "common/text.hpp"
#include "logs/log_limits.hpp"
#include "logs/points.hpp"
#include "model/metrics.hpp"

namespace gradgate::logs {
namespace {

constexpr std::size_t most_names_listed = 30;

bool same_points(const Column* a, const Column* b) {
  return std::ranges::equal(a->points, b->points,
                            [](const Point& x, const Point& y) { return x.step == y.step && x.value == y.value; });
}

}  // namespace

bool Column::chosen() const { return meaning.metric == metric::learning_rate || whole(); }

bool Column::whole() const { return meaning.role == Role::step || meaning.metric == metric::tokens_seen; }

Collector::Collector(const LogOptions& options, std::string place, bool lenient)
    : options_(options), place_(std::move(place)), lenient_(lenient) {}

Column& Collector::column(std::string_view name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return *found->second;
  if (name.size() > limit::name_bytes) return unnamed_;
  if (columns_.size() >= limit::names) {
    if (lenient_) return unnamed_;
    throw InputError(fmt::format("{} is over the limit of {} different names", place_, limit::names));
  }
  Column& added = columns_.emplace_back(Column{.name = std::string(name), .meaning = meaning_of(name, options_)});
  if (added.meaning.role == Role::metric) {
    added.best_rank = &best_ranks_.try_emplace(added.meaning.metric, std::numeric_limits<int>::max()).first->second;
  }
  by_name_.emplace(name, &added);
  return added;
}

void Collector::add(Column& column, std::int64_t step, const Number& number) {
  column.has_numbers = true;
  if (column.meaning.role == Role::epoch && step > 0) log.epochs_per_step = number.value / static_cast<double>(step);
  if (column.best_rank == nullptr || column.meaning.rank > *column.best_rank) return;
  if (++points_ > limit::points)
    throw InputError(fmt::format("{} is over the limit of {} values", place_, limit::points));
  *column.best_rank = column.meaning.rank;
  column.points.push_back({.step = step, .value = number.value});
  column.digits.see(number);
}

std::int64_t Collector::step_of(const Field& field, std::optional<double> epoch, const TextSource& source) {
  const double value = field.number.value;
  if (!(value >= 0 && value <= static_cast<double>(limit::step)) || value != std::floor(value)) {
    source.fail(
        fmt::format("`{}` is {}, but a step is a whole number from 0 to 1e15", excerpt(field.column->name), value));
  }
  const auto step = static_cast<std::int64_t>(value);
  if (!first_step_) {
    first_step_ = step;
  } else if (epoch && *epoch > last_epoch_ && step <= *first_step_ && step + step_offset_ < last_step_) {
    if (step_offset_ == 0) log.notes.emplace_back("steps start again in each epoch, so they are counted on");
    step_offset_ = std::min(last_step_ + (*first_step_ == 0 ? 1 : 0), limit::step);
  }
  last_epoch_ = epoch.value_or(last_epoch_);
  return last_step_ = step + step_offset_;
}

void Collector::add_row(std::span<const Field> fields, const TextSource& source) {
  const Field* step = nullptr;
  std::optional<double> epoch;
  bool has_metric = false;
  bool has_training_metric = false;
  for (const Field& field : fields) {
    const Meaning& meaning = field.column->meaning;
    field.column->has_numbers = true;
    if (meaning.role == Role::step && (step == nullptr || meaning.rank < step->column->meaning.rank)) step = &field;
    if (meaning.role == Role::epoch) epoch = field.number.value;
    has_metric = has_metric || meaning.role == Role::metric;
    if (step == nullptr && meaning.role == Role::metric) {
      has_training_metric =
          has_training_metric || meaning.metric == metric::loss || meaning.metric == metric::grad_norm;
    }
  }
  if (!has_metric) return;
  if (step == nullptr) {
    if (!has_training_metric && counted_rows_ == 0) return;  // Settings, such as a first row with the learning rate.
    if (counted_rows_ == 0) first_counted_line_ = source.line();
    counted_rows_ += has_training_metric ? 1 : 0;
  }
  const std::int64_t at = step != nullptr ? step_of(*step, epoch, source) : counted_rows_;
  if (first_step_ && counted_rows_ > 0) {
    throw InputError(fmt::format("{}, line {}: this row has no step, though others do; give it one, or remove it",
                                 source.name(), first_counted_line_));
  }
  for (const Field& field : fields) add(*field.column, at, field.number);
}

bool Collector::ends_cut_off(const Field& last, const TextSource& source) {
  const Column& column = *last.column;
  if (column.meaning.role == Role::step) {
    return first_step_ && last.number.value * 5 <= static_cast<double>(last_step_ - step_offset_);
  }
  if (column.digits.surely_cut(last.number, column.chosen())) return true;
  if (column.digits.perhaps_cut(last.number, column.chosen())) {
    log.warnings.push_back(
        fmt::format("line {} has no line end, and its `{}` is shorter than the others: it may be cut off",
                    source.line(), excerpt(column.name)));
  }
  return false;
}

void Collector::cut_off(const std::string& where) {
  log.warnings.push_back(fmt::format("the log is cut off in its last record, at {}; it was read up to there", where));
}

bool Collector::has(std::string_view plain) const {
  return std::ranges::any_of(columns_,
                             [&](const Column& each) { return each.has_numbers && same_name(each.name, plain); });
}

Column* Collector::choose(const std::string& metric) {
  const int rank = best_ranks_.at(metric);
  std::vector<Column*> best;
  for (Column& each : columns_) {
    if (each.meaning.metric != metric || each.meaning.rank != rank || each.points.empty()) continue;
    // The Trainer's `train_loss` is the mean of the whole run.
    if (rank >= Meaning::usual && each.name == "train_loss" && each.points.size() == 1 && has("train_runtime"))
      continue;
    best.push_back(&each);
  }
  if (best.empty()) return nullptr;
  if (std::ranges::all_of(best.begin() + 1, best.end(), [&](Column* each) { return same_points(each, best[0]); })) {
    return best[0];
  }
  std::vector<std::string> names;
  for (const Column* each : best) {
    if (names.size() < most_names_listed) names.push_back("`" + excerpt(each->name) + "`");
  }
  const auto problem = fmt::format(
      "{0} could be any of {1}; choose with --metric {0}=NAME, or in a scenario with "
      "`metrics: {{{0}: NAME}}`",
      metric, fmt::join(names, ", "));
  if (!lenient_ && (metric == metric::loss || metric == metric::grad_norm)) throw InputError(place_ + ": " + problem);
  log.warnings.push_back("not compared, since " + problem);
  return nullptr;
}

Series Collector::make_series(Column& column) {
  const std::string& metric = column.meaning.metric;
  Series series{column.name, std::move(column.points)};
  settle_repeats(series, from_ranks, log);
  column.digits.keeps_decimals(least_decimals);
  column.digits.keeps_digits(known_digits);
  const bool exact = column.whole() && !column.digits.full_single();
  const bool chosen = column.chosen();
  for (Point& point : series.points) {
    if (!exact || point.value > 0x1p24) point.rounding = column.digits.rounding(point.value, chosen);
    if (exact) point.rounding = std::min(point.rounding, static_cast<float>(std::min(point.value, 1e38) * 0x1p-24));
  }
  if (metric == metric::loss && loss_is_mean) mark_windows(series.points);

  const auto asked = options_.metrics.find(metric);
  if (asked != options_.metrics.end() && column.meaning.rank >= Meaning::usual) {
    log.notes.push_back(fmt::format("nothing is logged as `{}`, so `{}` is taken as {}",
                                    fmt::join(asked->second, "` or `"), excerpt(column.name), metric));
  } else if (column.meaning.rank >= Meaning::guessed) {
    log.notes.push_back(fmt::format("`{}` is taken as {}", excerpt(column.name), metric));
  }
  return series;
}

void Collector::reveal_hidden_nan() {
  if (!log.series.contains(metric::loss) || !log.series.contains(metric::grad_norm)) return;
  auto& losses = log.series.at(metric::loss).points;
  std::optional<std::int64_t> first;
  for (const Point& norm : log.series.at(metric::grad_norm).points) {
    if (!std::isnan(norm.value)) continue;
    const auto loss = std::ranges::lower_bound(losses, norm.step, {}, &Point::step);
    if (loss == losses.end() || loss->step != norm.step || loss->value != 0) continue;
    loss->value = norm.value;
    first = first.value_or(norm.step);
  }
  if (!first) return;
  log.notes.push_back(
      fmt::format("the loss of 0 beside a NaN grad_norm at step {} is how the Trainer logs NaN", *first));
}

Log Collector::finish() {
  by_trainer = by_trainer || has("train_runtime") || has("train_train_runtime") ||
               (has("train_loss") && has("train_epoch") && has("train_learning_rate"));
  if (by_trainer) {
    loss_is_mean = true;
    log.by_trainer = log.counts_from_one = true;
    least_decimals = 4;
  }
  for (const auto& [metric, rank] : best_ranks_) {
    if (Column* best = choose(metric)) log.series[metric] = make_series(*best);
  }
  if (by_trainer) reveal_hidden_nan();
  if (counted_rows_ > 0) {
    log.counts_lines = true;
    log.notes.emplace_back("it has no steps, so its rows are counted");
  }
  for (const Column& each : columns_) {
    if (each.has_numbers && log.names.size() < most_names_listed) log.names.push_back(excerpt(each.name));
  }
  return std::move(log);
}

}  // namespace gradgate::logs
