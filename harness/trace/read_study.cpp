#include "trace/read_study.hpp"

#include <algorithm>
#include <stdexcept>

#include "model/members_json.hpp"

namespace gradgate {
namespace {

/// The probe numbers its passes from 0, and says nothing of one before it has begun.
StudiedPass& studied_pass(const Json& record, Study& study) {
  const auto number = record.at("pass").get<std::size_t>();
  if (number == study.passes.size()) study.passes.emplace_back();
  return study.passes.at(number);
}

Activation read_activation(const Json& record) {
  Activation activation{
      .port = {record.at("module"), record.at("call"), record.at("output"), record.at("slot"), record.at("gradient")},
      .order = record.at("order"),
      .caller = record.at("caller"),
      .line = record.at("line"),
      .argument = record.value("argument", "")};
  record.at("rows").get_to(activation.rows);
  record.at("values").get_to(activation.values);
  if (activation.rows.size() != activation.values.size()) throw std::invalid_argument("each row needs its values");
  return activation;
}

bool are_below(const std::vector<std::size_t>& indices, std::size_t size) {
  return std::ranges::all_of(indices, [&](std::size_t index) { return index < size; });
}

}  // namespace

void read_study_record(const Json& record, const std::optional<Sketch>& sketch, Study& study) {
  const Json& what = record.at("what");
  if (what == "module") {
    const auto name = record.at("name").get<std::string>();
    if (study.modules.try_emplace(name, record.at("class"), record.at("source"), record.at("caller")).second)
      study.called.push_back(name);
  } else if (what == "site") {
    study.sites.push_back(members::read<Site>(record));
  } else if (what == "result") {
    auto result = members::read<OperatorResult>(record);
    if (result.site >= std::ssize(study.sites) || !are_below(result.callers, study.sites.size()) ||
        !are_below(result.inputs, study.results.size()))
      throw std::invalid_argument("a result must come after its site and its inputs");
    study.results.push_back(std::move(result));
  } else if (what == "number") {
    auto number = members::read<PythonNumber>(record);
    if (number.site >= study.sites.size() || !are_below(number.inputs, study.numbers.size()))
      throw std::invalid_argument("a number must come after its site and its inputs");
    study.numbers.push_back(std::move(number));
  } else if (what == "use") {
    const auto& use = study.uses.emplace_back(members::read<NumberUse>(record));
    if (use.site >= std::ssize(study.sites) || !are_below(use.numbers, study.numbers.size()))
      throw std::invalid_argument("a use must come after its site and its numbers");
  } else if (what == "making") {
    if (!are_below(record.at("sites").get_to(study.makings[record.at("name")]), study.sites.size()))
      throw std::invalid_argument("a making must come after its sites");
  } else if (what == "sink") {
    if (study.sinks.emplace_back(members::read<Sink>(record)).result >= study.results.size())
      throw std::invalid_argument("a sink must come after its result");
  } else if (what == "activation") {
    study.activations.push_back(read_activation(record));
  } else if (what == "gradient") {
    if (!sketch) throw std::invalid_argument("the sketch must be 128 doubles in base64");
    Sketch& sum = studied_pass(record, study).gradients[record.at("name").get<std::string>()];
    sum = sum.plus(*sketch);
  } else if (what == "pass") {
    StudiedPass& pass = studied_pass(record, study);
    record.at("rows").get_to(pass.rows);
    record.at("tokens").get_to(pass.tokens);
    record.at("labels").get_to(pass.labels);
    record.at("shifted_labels").get_to(pass.shifted_labels);
    for (const Json& term : record.at("terms"))
      pass.terms.push_back(
          {number_from_json(term.at("count")), number_from_json(term.at("weight")), term.at("of_labels")});
  }
}

}  // namespace gradgate
