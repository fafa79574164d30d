#include "logs/step_lines.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.hpp"
#include "model/metrics.hpp"

namespace gradgate::logs {

StepLines::StepLines(const LogOptions& options, TextSource& source, bool strict)
    : collector(options, source.name(), source.lenient()), source_(source), strict_(strict) {
  collector.log.format = "console";
  collector.least_decimals = 1;
}

bool StepLines::parsed(std::string_view metric) const {
  return std::ranges::any_of(fields, [&](const Field& field) { return field.column->meaning.metric == metric; });
}

void StepLines::reject(const std::string& problem) {
  if (!source_.line_ended()) {
    cut_off = true;
  } else if (strict_ && !source_.lenient()) {
    source_.fail(problem);
  } else if (collector.log.warnings.size() < 3) {
    collector.log.warnings.push_back(fmt::format("line {} is passed over: {}", source_.line(), problem));
  }
}

bool StepLines::add_field(const Labelled& each, Column& column) {
  if (!column.wanted() && column.has_numbers) return true;
  if (const auto number = number_of(each, column)) {
    if (column.meaning.role != Role::step || is_step(number->value)) fields.push_back({&column, *number});
  } else if (column.meaning.metric == metric::loss || column.meaning.metric == metric::grad_norm) {
    if (column.points.empty() && column.meaning.rank >= Meaning::guessed) return true;  // Not the metric after all.
    reject(fmt::format("`{}` is `{}`, which is not a number", excerpt(column.name), excerpt(each.value)));
    return false;
  }
  return true;
}

bool StepLines::is_cut_off(std::string_view line, std::span<const Labelled> values) {
  if (source_.line_ended() || fields.empty()) return false;
  const bool ends_in_value =
      line.ends_with(values.back().value) && fields.back().column == &column_of(values.back(), collector);
  const bool lacks_values = loss_lines > 0 && values.size() < (parsed(metric::loss) ? fewest_values_ : strict_ ? 2 : 1);
  return cut_off = lacks_values || (ends_in_value && collector.ends_cut_off(fields.back(), source_));
}

void StepLines::note_writer(std::string_view line, std::span<const Labelled> values) {
  fewest_values_ = std::min(fewest_values_, values.size());
  const auto rank = printing_rank(line, values);
  if (!first_rank_) first_rank_ = rank;
  collector.from_ranks = collector.from_ranks || (rank && rank != first_rank_);
  if (!collector.loss_is_mean && contains(line, "consumed samples:")) {
    collector.log.format = "Megatron console";
    collector.loss_is_mean = collector.log.counts_from_one = true;
  }
}

bool StepLines::parse(std::string_view line, std::span<const Labelled> values, Phase phase) {
  fields.clear();
  ResultNames result_name(phase);
  for (const Labelled& each : values) {
    Column* column = &column_of(each, collector);
    if (Column& single = collector.column(each.label); single.meaning.role == Role::step) {
      if (!may_count(each)) continue;
      column = &single;
    } else if (phase != Phase::training) {
      const std::string name = result_name(*column);
      if (name.empty()) continue;
      column = &collector.column(name);
    }
    // A line may give the same name again, as for a running mean; the first is the step's own.
    if (column->wanted() && std::ranges::count(fields, column, &Field::column) > 0) continue;
    if (!add_field(each, *column)) return false;
  }
  if (is_cut_off(line, values)) return false;
  if (parsed(metric::loss)) note_writer(line, values);
  return true;
}

void StepLines::add_row(std::optional<double> epoch) {
  loss_lines += parsed(metric::loss) ? 1 : 0;
  collector.add_row(fields, source_, epoch);
}

void StepLines::add_at(std::int64_t step) {
  if (parsed(metric::loss)) {
    if (loss_lines++ > 0) ++(step > last_step_ ? rises : step == last_step_ ? repeats : falls);
    last_step_ = step;
  }
  collector.add_row_at(fields, step);
}

void StepLines::sight() {
  for (const auto& [column, number] : fields) {
    if (is_loss_or_norm(*column) && !column->is_result()) sightings.see(column->own.name, number.value, source_.line());
  }
}

Log StepLines::finish() {
  if (cut_off) collector.cut_off(fmt::format("line {}", source_.line()));
  return collector.finish();
}

}  // namespace gradgate::logs
