#include "logs/unlabelled_lines.hpp"

#include <algorithm>

#include "model/metrics.hpp"

namespace gradgate::logs {
namespace {

bool has_value_at(const Column& column, std::int64_t step) {
  return !column.points.empty() && column.points.back().step == step;
}

}  // namespace

UnlabelledLines::UnlabelledLines(const LogOptions& options, TextSource& source)
    : placed(options, source, false),
      by_epoch(options, source, false),
      counted(options, source, false),
      source_(source) {
  for (StepLines* each : {&placed, &by_epoch, &counted}) each->collector.log.steps_inferred = true;
  by_epoch.collector.log.counts_epochs = counted.collector.log.counts_lines = true;
  placed.collector.log.notes.emplace_back("its lines name no step, so their counter is taken as the step");
  by_epoch.collector.log.notes.emplace_back("it logs once an epoch, so each epoch is taken as one step");
  counted.collector.log.notes.emplace_back("it has no steps, so its lines are counted");
}

bool UnlabelledLines::parse_training(StepLines& lines, std::string_view line, std::span<const Labelled> values) {
  if (!lines.parse(line, values)) return false;
  std::erase_if(lines.fields, [](const Field& field) {
    return field.column->is_result() || field.column->meaning.role == Role::epoch;
  });
  return true;
}

bool UnlabelledLines::add_placed(std::string_view line, std::span<const Labelled> values, const Place& place,
                                 bool by_heading) {
  if (!parse_training(placed, line, values)) return true;
  const std::int64_t step = counter_.step_at(place);
  const auto is_taken = [&](const Field& field) { return has_value_at(*field.column, step); };
  if (by_heading && std::ranges::any_of(placed.fields, is_taken)) return false;
  placed.sight();
  placed.add_at(step);
  return true;
}

bool UnlabelledLines::follows_epochs_bar(const Place& place, std::optional<std::int64_t> epoch) const {
  return last_bar_ && last_bar_->epoch == epoch && last_bar_->line != source_.line() && last_bar_->of != place.of;
}

void UnlabelledLines::add_bar(std::string_view line, std::span<const Labelled> values, const Place& place,
                              std::int64_t epoch) {
  if (!parse_training(by_epoch, line, values)) return;
  if (place.at < place.of) {
    for (const auto& [column, number] : by_epoch.fields) {
      if (is_loss_or_norm(*column)) within_epochs_.see(column->own.name, number.value, source_.line());
    }
    return;
  }
  // The full bar is drawn again after the validation.
  const bool redrawn = last_bar_ && last_bar_->epoch == epoch;
  for (const Field& field : by_epoch.fields) {
    if (redrawn && has_value_at(*field.column, epoch)) field.column->points.pop_back();
  }
  last_bar_ = {epoch, place.of, source_.line()};
  by_epoch.sight();
  if (redrawn) return by_epoch.collector.add_row_at(by_epoch.fields, epoch);
  by_epoch.add_at(epoch);
}

void UnlabelledLines::add(std::string_view line, std::span<const Labelled> values, std::optional<Place> place,
                          std::optional<std::int64_t> epoch) {
  if (place && place->is_bar && epoch) return add_bar(line, values, *place, *epoch);
  const bool by_heading = !place;
  if (by_heading) place = heading_;
  if (place && !place->epoch) place->epoch = epoch;
  bool taken = place && add_placed(line, values, *place, by_heading);
  if (!taken && epoch && parse_training(by_epoch, line, values)) {
    taken = true;
    by_epoch.sight();
    by_epoch.add_at(*epoch);
  }
  if (!parse_training(counted, line, values)) return;
  if (!taken) counted.sight();
  counted.loss_lines += counted.parsed(metric::loss) ? 1 : 0;
  for (const auto& [column, number] : counted.fields) {
    counted.collector.add(*column, static_cast<std::int64_t>(column->points.size()) + 1, number);
  }
}

StepLines* UnlabelledLines::best() {
  const auto has_most = [&](const StepLines& lines) {
    return lines.loss_lines > 0 && 2 * lines.loss_lines >= counted.loss_lines;
  };
  // A number that stands still or goes round is a rank, and no counter.
  const bool advances = placed.loss_lines == 1 || (placed.rises > 0 && placed.falls <= 1 + placed.loss_lines / 20);
  if (has_most(placed) && advances) return &placed;
  // A line or two may be a summary.
  if (has_most(by_epoch) && by_epoch.repeats == 0 && (by_epoch.loss_lines >= 2 || last_bar_)) return &by_epoch;
  return counted.loss_lines >= 3 ? &counted : nullptr;
}

void UnlabelledLines::report(const StepLines* chosen, Log& log) const {
  using Why = PassedOver::Why;
  within_epochs_.report(Why::summary, log);
  if (chosen == &counted) return;
  if (chosen != &placed) placed.sightings.report(Why::unread, log);
  const bool sums_up = by_epoch.repeats == 0 && log.series.contains(metric::loss);
  if (chosen != &by_epoch) by_epoch.sightings.report(sums_up ? Why::summary : Why::unread, log);
  counted.sightings.report(Why::unread, log);
}

}  // namespace gradgate::logs
