#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "explain/symptoms.hpp"
#include "judge/cause/coupled.hpp"
#include "judge/evidence/tensor_math.hpp"
#include "model/metrics.hpp"
#include "reports/remarks.hpp"
#include "reports/wording.hpp"

namespace gradgate {
namespace {

constexpr std::size_t most_weights_listed = 8;
constexpr double least_leading_factor = 0.25;  // A mean of means seldom moves a gradient further.

/// "23%, 25% and 52%", with as many decimals as it takes to show that they differ. Many are given by their range.
std::string listed_weights(const Weighing& weighing, double MicroBatchWeight::* field) {
  const bool factors = weighing.unit == Weighing::Unit::none;
  std::vector<double> values;
  values.reserve(weighing.micro_batches.size());
  for (const auto& each : weighing.micro_batches) values.push_back(each.*field * (factors ? 1 : 100));
  const auto [least, most] = std::ranges::minmax(values);
  const double spread = most - least;
  const int decimals =
      spread > 0 ? std::clamp(static_cast<int>(std::ceil(std::log10(4 / spread))), factors ? 2 : 0, 5) : 0;
  const auto text = [&](double value) { return fmt::format("{:.{}f}{}", value, decimals, factors ? "" : "%"); };
  if (values.size() > most_weights_listed) return sentence_of({Topic::value_range, text(least), text(most)});
  std::vector<std::string> texts;
  std::ranges::transform(values, std::back_inserter(texts), text);
  return sentence_of({Topic::value_list, std::span(texts).first(texts.size() - 1), texts.back()});
}

Diagnosis misweighed(const Symptoms& symptoms, const Weighing& weighing) {
  constexpr std::array clues{Clue::micro_batches_uneven, Clue::micro_batches_count_alike, Clue::ranks_count_alike,
                             Clue::passes_count_alike, Clue::micro_batches_dropped};
  static_assert(clues.size() == weighing_form_names.size());
  Diagnosis diagnosis = symptoms.diagnose(
      Pattern::weighting,
      {weighing.one_term ? Clue::in_one_term : Clue::in_the_step, clues.at(static_cast<std::size_t>(weighing.form))});
  const std::string weights = listed_weights(weighing, &MicroBatchWeight::weight);
  if (weighing.unit == Weighing::Unit::none) {
    diagnosis.subject = name_of(weighing.form);
    diagnosis.words = {{"factors", weights}};
    return diagnosis;
  }
  diagnosis.words = {{"weight", fmt::format("{:.3g}%", 100 * weighing.micro_batches.front().weight)},
                     {"weights", weights},
                     {"shares", listed_weights(weighing, &MicroBatchWeight::share)},
                     {"unit", std::string(name_of(weighing.unit))}};
  double total = 0;
  for (const auto& each : weighing.micro_batches) total += each.weight;
  if (std::abs(total - 1) > least_leading_factor) {
    diagnosis.clues.insert(diagnosis.clues.begin() + 1, Clue::means_are_summed);
    diagnosis.ratio = total;
  }
  return diagnosis;
}

/// "`layers.1.mlp` (LlamaMLP, modeling_llama.py:173)"
std::string module_text(const Location& location) {
  const auto found = std::ranges::find(location.modules, location.module, &ModuleReport::name);
  if (found == location.modules.end()) return sentence_of({Topic::outside_modules});
  const std::string kind = found->class_name == found->name ? "" : found->class_name;
  // The loss may use a tensor too, and no module shows that.
  return sentence_of(
      {Topic::module_at, found->name, kind, found->source, location.seen == Location::Seen::part_gradient});
}

Diagnosis located(const Symptoms& symptoms, const CauseReport& cause) {
  constexpr std::array clues{Clue::module_output, Clue::module_part_input, Clue::module_input_gradient,
                             Clue::module_part_gradient, Clue::module_weight_gradient};
  static_assert(clues.size() == location_names.size());
  const Location& location = *cause.location;
  const Clue clue =
      location.argument.empty() ? clues.at(static_cast<std::size_t>(location.seen)) : Clue::module_part_argument;
  Diagnosis diagnosis = symptoms.diagnose(Pattern::module, {clue});
  diagnosis.subject = location.module;
  if (location.seen == Location::Seen::weight_gradient) {
    diagnosis = gradient_pattern(symptoms).value_or(
        symptoms.diagnose(Pattern::some_tensors, {Clue::some_gradients}, symptoms.bad_tensors(metric::gradients),
                          step_of(symptoms.reference, symptoms.step).gradients.size()));
    diagnosis.clues.push_back(clue);
  }
  diagnosis.words.insert({{"module", module_text(location)},
                          {"part", location.part},
                          {"argument", location.argument},
                          {"line", location.line},
                          {"off", percent_text(location.error)}});
  if (location.is_forward()) diagnosis.clues.push_back(Clue::look_at_other_rows);
  if (location.seen != Location::Seen::part_gradient) return diagnosis;
  if (!cause.gather.empty()) {
    diagnosis.clues.push_back(Clue::gather_loses_gradient);
    diagnosis.words["gather"] = cause.gather;
    if (symptoms.good(metric::loss)) diagnosis.pattern = Pattern::gather;
  } else if (cause.coupling == Coupling::refuted) {
    diagnosis.clues.push_back(Clue::not_coupled);
  }
  const bool of_the_loss =
      cause.coupling == Coupling::not_alone ||
      (cause.coupling == Coupling::refuted && symptoms.bad(metric::loss) && joins_inside(location));
  const auto& source = symptoms.judgement.source;
  const bool losses_agree = source && source->seen == Source::Seen::gradient;
  if (cause.gather.empty() && of_the_loss && !losses_agree) diagnosis.clues.push_back(Clue::look_for_scaled_term);
  return diagnosis;
}

}  // namespace

std::optional<Diagnosis> studied_pattern(const Symptoms& symptoms) {
  const auto& cause = symptoms.judgement.cause;
  if (!cause || cause->step != symptoms.step || !symptoms.bad(metric::gradients)) return std::nullopt;
  if (cause->location) return located(symptoms, *cause);
  return cause->weighing ? std::optional(misweighed(symptoms, *cause->weighing)) : std::nullopt;
}

std::optional<Diagnosis> compiled_pattern(const Symptoms& symptoms) {
  const auto& source = symptoms.judgement.source;
  if (!source || source->seen != Source::Seen::compiled) return std::nullopt;
  return symptoms.diagnose(Pattern::compiled, {});
}

void add_source(const Judgement& judgement, Diagnosis& diagnosis) {
  constexpr std::array clues{Clue::line_values,    Clue::line_gradient, Clue::line_update,    Clue::line_left_out,
                             Clue::line_changed,   Clue::line_cut,      Clue::line_given,     Clue::line_factor,
                             Clue::line_loss,      Clue::only_compiled, Clue::line_optimizer, Clue::line_summed,
                             Clue::line_option,    Clue::line_cleared,  Clue::line_kept,      Clue::line_unsynced,
                             Clue::line_scheduler, Clue::line_number,   Clue::line_rate,      Clue::line_start,
                             Clue::line_last_set,  Clue::line_unshared};
  static_assert(clues.size() == source_seen_names.size());
  const auto& source = judgement.source;
  if (!source) return;
  diagnosis.clues.push_back(clues.at(static_cast<std::size_t>(source->seen)));
  if (!source->certain && source->seen <= Source::Seen::left_out) diagnosis.clues.push_back(Clue::line_uncertain);
  if (!source->certain && source->seen == Source::Seen::compiled) diagnosis.clues.push_back(Clue::among_other_regions);
  diagnosis.words.insert(
      {{"source", fmt::format("{}:{}", source->file, source->line)}, {"operation", source->operation}});
  if (!diagnosis.tensors.empty()) diagnosis.words.emplace("first_tensor", diagnosis.tensors.front());
}

Diagnosis coupled_loss(const CauseReport& cause) {
  Diagnosis diagnosis{.pattern = Pattern::coupled,
                      .clues = {Clue::coupled_loss},
                      .step = cause.step,
                      .metric = metric::gradients,
                      .subject = std::string(name_of(cause.coupling)),
                      .words = {{"off", percent_text(cause.error)}}};
  if (cause.location && !cause.location->part.empty()) {
    diagnosis.clues.push_back(Clue::coupled_at_part);
    diagnosis.words.insert({{"part", cause.location->part}, {"line", cause.location->line}});
  }
  diagnosis.clues.push_back(cause.coupling == Coupling::shown ? Clue::coupled_and_nothing_else
                                                              : Clue::coupled_but_unproven);
  return diagnosis;
}

void add_same_rows(const Evidence& evidence, Diagnosis& diagnosis) {
  if (evidence.look.steering.chosen.in_every_step())
    diagnosis.clues.insert(diagnosis.clues.begin(), Clue::with_same_rows);
  const auto& norms = evidence.look.steering.live_norms;
  if (norms.empty() || metric::define(diagnosis.metric).exact || diagnosis.step == 0) return;
  diagnosis.clues.push_back(Clue::with_live_norms);
  diagnosis.words["norm"] = *norms.begin();
}

}  // namespace gradgate
