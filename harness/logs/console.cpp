#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "common/text.hpp"
#include "logs/console_line.hpp"
#include "logs/log_limits.hpp"
#include "logs/readers.hpp"
#include "logs/trainer_lines.hpp"
#include "model/metrics.hpp"

namespace gradgate::logs {
namespace {

bool is_any_word(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, lower(word)) != words.end();
}

/// The number in a launcher's prefix, such as `[rank1]:` or `[default1]:`, or after the word `rank`.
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

class ConsoleReader {
 public:
  ConsoleReader(TextSource& source, const LogOptions& options)
      : source_(source),
        numbered_(options, source.name(), source.lenient()),
        unnumbered_(options, source.name(), source.lenient()),
        trainer_(unnumbered_) {}

  Log read() {
    numbered_.log.format = "console";
    numbered_.least_decimals = 1;
    while (const auto raw = source_.next_line()) {
      const auto line = trim(without_bars(without_escapes(*raw, plain_), barless_, bar_totals_));
      find_labelled(line, values_);
      if (!values_.empty()) read_line(line);
    }
    if (cut_off_) numbered_.cut_off(fmt::format("line {}", source_.line()));
    if (trainer_.empty() || has_numbered_loss_) return numbered_.finish();
    unnumbered_.log.warnings = numbered_.log.warnings;
    return trainer_.finish(bar_totals_);
  }

 private:
  void read_line(std::string_view line) {
    const auto step = std::ranges::find_if(values_, [&](const Labelled& each) { return names_step(each); });
    if (step == values_.end()) {
      if (const auto brace = line.find("{'"); brace != std::string_view::npos) read_dictionaries(line.substr(brace));
      return;
    }
    // The lines of several ranks may run together. Each then has the step at the same place.
    const auto again =
        std::find_if(step + 1, values_.end(), [&](const Labelled& each) { return each.label == step->label; });
    const auto length = static_cast<std::size_t>(again - step);
    const auto position = static_cast<std::size_t>(step - values_.begin());
    if (length < 2 || length <= position || values_.size() % length != 0) return read_numbered(line, values_, *step);
    for (std::span<const Labelled> rest = values_; !rest.empty(); rest = rest.subspan(length)) {
      if (rest[position].label == step->label) read_numbered(line, rest.first(length), rest[position]);
    }
  }

  bool names_step(const Labelled& each) {
    if (numbered_.column(each.label).meaning.role != Role::step) return false;
    return each.qualifier.empty() || !is_any_word(each.qualifier, {"per", "total", "max", "warmup", "skipped", "nan",
                                                                   "of", "accumulation", "micro"});
  }

  /// `val loss` is one name, but in `INFO loss` the first word is none of it.
  Column& column_of(const Labelled& each) {
    Column& single = numbered_.column(each.label);
    if (each.qualifier.empty()) return single;
    Column& both = numbered_.column({each.qualifier.data(), each.qualifier.size() + 1 + each.label.size()});
    if (both.matters() && both.meaning.rank < Meaning::guessed) return both;
    if (single.meaning.rank < Meaning::usual) return single;
    if (single.meaning.metric == metric::loss && each.label.size() == 4) {
      return is_any_word(each.qualifier, {"info", "debug", "warning", "with", "and", "the", "current"}) ? single : both;
    }
    return !single.matters() || is_any_word(each.qualifier, {"max", "min", "clipped", "best", "final"}) ? both : single;
  }

  std::optional<Number> number_of(const Labelled& each, const Column& column) {
    auto text = each.value;
    if (column.meaning.role != Role::metric) text = text.substr(0, text.find('/'));  // 3/100
    if (text.size() > 1 && text.ends_with('.')) text.remove_suffix(1);
    if (const auto number = parse_number(text)) return number;
    return column.whole() ? parse_grouped_number(text) : parse_comma_number(text);
  }

  /// False if the line is to be passed over.
  bool add_field(const Labelled& each, Column& column) {
    if (!column.matters() && column.has_numbers) return true;
    if (const auto number = number_of(each, column)) {
      fields_.push_back({&column, *number});
    } else if (column.meaning.metric == metric::loss || column.meaning.metric == metric::grad_norm) {
      if (column.points.empty() && column.meaning.rank >= Meaning::guessed) return true;  // Not the metric after all.
      reject(fmt::format("`{}` is `{}`, which is not a number", excerpt(column.name), excerpt(each.value)));
      return false;
    }
    return true;
  }

  void reject(const std::string& problem) {
    if (!source_.line_ended()) {
      cut_off_ = true;
    } else if (!source_.lenient()) {
      source_.fail(problem);
    } else if (numbered_.log.warnings.size() < 3) {
      numbered_.log.warnings.push_back(fmt::format("line {} is passed over: {}", source_.line(), problem));
    }
  }

  /// False if it is no step after all.
  bool add_step(const Labelled& each, Column& column) {
    const auto at = number_of(each, column);
    if (!at || !(at->value >= 0 && at->value <= limit::step) || at->value != std::floor(at->value)) return false;
    fields_.push_back({&column, *at});
    return true;
  }

  /// Whether the words that lead up to the step say so, as in `validation loss at iteration 20`.
  bool is_evaluation(std::string_view line, std::span<const Labelled> values, const Labelled& step) {
    const auto end = static_cast<std::size_t>(step.label.data() - line.data());
    const auto before = line.substr(0, end).substr(end - std::min<std::size_t>(end, 24));
    if (!contains(before, "al") && !contains(before, "AL")) return false;
    const auto is_metric = [&](const Labelled& each) { return column_of(each).meaning.role == Role::metric; };
    return std::none_of(values.data(), &step, is_metric) &&
           std::ranges::any_of(split(plain_name(before), '_'), marks_evaluation);
  }

  void read_numbered(std::string_view line, std::span<const Labelled> values, const Labelled& step) {
    fields_.clear();
    if (values.size() > most_fields || !add_step(step, numbered_.column(step.label))) return;
    const bool evaluation = is_evaluation(line, values, step);
    for (const Labelled& each : values) {
      if (&each == &step) continue;
      Column* column = &column_of(each);
      if (evaluation) {
        const bool is_loss = column->meaning.metric == metric::loss || column->name == "loss value";
        if (!is_loss && column->meaning.metric != metric::eval_loss) continue;
        column = &numbered_.column(metric::eval_loss);
      }
      // A line may give the same name again, as for a running mean; the first is the step's own.
      if (column->matters() && std::ranges::count(fields_, column, &Field::column) > 0) continue;
      if (column->meaning.role == Role::step) {
        add_step(each, *column);
      } else if (!add_field(each, *column)) {
        return;
      }
    }
    add_numbered_row(line, values);
  }

  void add_numbered_row(std::string_view line, std::span<const Labelled> values) {
    const auto is_loss = [](const Field& field) { return field.column->meaning.metric == metric::loss; };
    const bool training = std::ranges::any_of(fields_, is_loss);
    if (!source_.line_ended()) {
      const bool ends_in_value =
          line.ends_with(values.back().value) && fields_.back().column == &column_of(values.back());
      const bool lacks_values = has_numbered_loss_ && values.size() < (training ? fewest_values_ : 2);
      cut_off_ = lacks_values || (ends_in_value && numbered_.ends_cut_off(fields_.back(), source_));
      if (cut_off_) return;
    }
    if (training) {
      has_numbered_loss_ = true;
      fewest_values_ = std::min(fewest_values_, values.size());
      const auto rank = printing_rank(line, values);
      if (!first_rank_) first_rank_ = rank;
      numbered_.from_ranks = numbered_.from_ranks || (rank && rank != first_rank_);
      if (!numbered_.loss_is_mean && contains(line, "consumed samples:")) {
        numbered_.log.format = "Megatron console";
        numbered_.loss_is_mean = numbered_.log.counts_from_one = true;
      }
    }
    numbered_.add_row(fields_, source_);
  }

  void read_dictionaries(std::string_view text) {
    for (; !text.empty(); text.remove_prefix(std::min(text.find("{'", 1), text.size()))) {
      const auto end = text.find_first_of("{}", 1);
      find_labelled(text.substr(0, end), values_);
      if (end == std::string_view::npos || text[end] == '{') {
        if (text.starts_with("{'loss'") || (!trainer_.empty() && !source_.line_ended())) {
          reject("the dictionary is not closed");
        }
        continue;
      }
      fields_.clear();
      for (const Labelled& each : values_) {
        Column& column = unnumbered_.column(each.label);
        if (const auto number = parse_number(each.value)) fields_.push_back({&column, *number});
        if (each.quoted && column.meaning.role == Role::epoch) unnumbered_.known_digits = 4;
      }
      const auto is_loss = [](const Field& field) { return field.column->name == "loss"; };
      if (text.starts_with("{'loss'") && contains(text.substr(0, end), "'epoch'") &&
          std::ranges::none_of(fields_, is_loss)) {
        reject("`loss` is not a number");
      }
      trainer_.add(fields_);
    }
  }

  static constexpr std::size_t most_fields = 200;

  TextSource& source_;
  Collector numbered_;    ///< From lines with a step.
  Collector unnumbered_;  ///< From the Trainer's dictionaries.
  TrainerLines trainer_;
  std::string plain_;
  std::string barless_;
  std::vector<double> bar_totals_;
  std::vector<Labelled> values_;
  std::vector<Field> fields_;
  std::optional<double> first_rank_;
  std::size_t fewest_values_ = SIZE_MAX;
  bool has_numbered_loss_ = false;
  bool cut_off_ = false;
};

}  // namespace

Log read_console_lines(TextSource& source, const LogOptions& options) {
  return options.pattern.empty() ? ConsoleReader(source, options).read() : read_matching_lines(source, options);
}

}  // namespace gradgate::logs
