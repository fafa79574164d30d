#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <variant>

#include "builtin.hpp"
#include "common/error.hpp"
#include "common/files.hpp"
#include "common/text.hpp"
#include "parse.hpp"

namespace gradgate::builtin {
namespace {

/// One parameter, bound to its field in an `Options`.
struct Parameter {
  std::string name;
  std::variant<std::int64_t*, double*, bool*, std::string*> field;
  double least = 0;
  double most = 1e9;
  std::vector<std::string> choices;  ///< Of a string. None: it is a path.
};

Parameter one_of(std::string name, std::string* field, std::vector<std::string> choices) {
  return {.name = std::move(name), .field = field, .choices = std::move(choices)};
}

std::vector<std::string> fault_choices() {
  std::vector<std::string> names{"none"};
  for (const Fault& fault : faults()) names.push_back(fault.name);
  return names;
}

/// Those that the reference resets.
std::vector<Parameter> layout_parameters(Options& o) {
  return {
      {"world_size", &o.layout.world_size, 1, 4096},
      {"accumulation", &o.layout.accumulation, 1, 4096},
      {"zero", &o.layout.zero, 0, 3},
      {"tensor_parallel", &o.layout.tensor_parallel, 1, 4096},
      {"sequence_parallel", &o.layout.sequence_parallel},
      {"pipeline_parallel", &o.layout.pipeline_parallel, 1, 4096},
      {"checkpointing", &o.layout.checkpointing},
      one_of("backend", &o.layout.backend, {"mpi", "nccl"}),
      {"resume_at", &o.resume_at},
      {"save_world_size", &o.save_world_size, 0, 4096},
      {"resume_world_size", &o.resume_world_size, 0, 4096},
      {"resume_zero", &o.resume_zero, -1, 3},
      one_of("fault", &o.fault, fault_choices()),
  };
}

std::vector<Parameter> all_parameters(Options& o) {
  std::vector<Parameter> parameters = layout_parameters(o);
  parameters.insert(parameters.end(), {
                                          one_of("model", &o.model, {"causal", "masked"}),
                                          {"layers", &o.layers, 1, 256},
                                          {"width", &o.width, 4, 16384},
                                          {"heads", &o.heads, 1, 256},
                                          {"vocabulary", &o.vocabulary, 8, 1e6},
                                          {"dropout", &o.dropout, 0, 0.9},
                                          {"lora", &o.lora},
                                          {"lora_rank", &o.lora_rank, 1, 1024},
                                          {"seed", &o.seed, 0, 1e15},
                                          {"text_file", &o.text_file},
                                          {"sequence_length", &o.sequence_length, 4, 32768},
                                          one_of("padding", &o.padding, {"dynamic", "fixed"}),
                                          {"global_batch", &o.global_batch, 1, 1e6},
                                          {"dataset_size", &o.dataset_size, 0, 1e7},
                                          {"unlabeled_step", &o.unlabeled_step},
                                          {"eval_every", &o.eval_every},
                                          {"eval_size", &o.eval_size, 1, 1e6},
                                          {"steps", &o.steps, 1},
                                          one_of("loss", &o.loss, {"model", "custom", "smoothed", "weighted"}),
                                          one_of("optimizer", &o.optimizer, {"adamw", "sgd"}),
                                          {"learning_rate", &o.learning_rate, 0, 100},
                                          {"weight_decay", &o.weight_decay, 0, 100},
                                          one_of("schedule", &o.schedule, {"linear", "cosine", "constant"}),
                                          {"warmup_steps", &o.warmup_steps},
                                          {"max_grad_norm", &o.max_grad_norm},
                                          one_of("precision", &o.precision, {"fp64", "fp32", "bf16", "fp16"}),
                                          {"loss_scale", &o.loss_scale, 1, 1e30},
                                          {"loss_scale_interval", &o.loss_scale_interval, 1},
                                          one_of("device", &o.device, {"cpu", "cuda"}),
                                          {"tf32", &o.tf32},
                                          {"deterministic", &o.deterministic},
                                          {"collective_timeout", &o.collective_timeout, 0.01, 1e6},
                                      });
  return parameters;
}

using Problem = std::optional<std::string>;

std::string as_typed(const Json& value) { return value.is_string() ? value.get<std::string>() : dump_json(value); }

template <typename Number>
Problem assign(const Parameter& parameter, Number* field, const Json& value) {
  constexpr bool whole = std::is_integral_v<Number>;
  const double number = value.is_number() ? value.get<double>() : std::nan("");
  if (number >= parameter.least && number <= parameter.most && (!whole || number == std::floor(number))) {
    *field = static_cast<Number>(number);
    return std::nullopt;
  }
  return fmt::format("`{}` must be a {}number from {} to {}, not `{}`", parameter.name, whole ? "whole " : "",
                     parameter.least, parameter.most, as_typed(value));
}

Problem assign(const Parameter& parameter, bool* field, const Json& value) {
  const std::string word = lower(as_typed(value));
  *field = word == "true" || word == "on" || word == "yes" || word == "1";
  if (*field || word == "false" || word == "off" || word == "no" || word == "0") return std::nullopt;
  return fmt::format("`{}` must be true or false, not `{}`", parameter.name, as_typed(value));
}

Problem assign(const Parameter& parameter, std::string* field, const Json& value) {
  *field = as_typed(value);
  const auto& choices = parameter.choices;
  if (choices.empty() || std::ranges::find(choices, *field) != choices.end()) return std::nullopt;
  const std::string known = parameter.name == "fault" ? "`none` or a name that `gradgate faults` lists"
                                                      : fmt::format("one of {}", fmt::join(choices, ", "));
  return fmt::format("`{}` must be {}, not `{}`{}", parameter.name, known, *field, suggestion(*field, choices));
}

Problem set_parameter(const std::vector<Parameter>& parameters, const std::string& name, const Json& value) {
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters) {
    if (parameter.name == name) {
      return std::visit([&](auto* field) { return assign(parameter, field, value); }, parameter.field);
    }
    names.push_back(parameter.name);
  }
  return fmt::format("the built-in trainer has no parameter `{}`{}", name, suggestion(name, names));
}

Json values_of(const std::vector<Parameter>& parameters) {
  Json values = Json::object();
  for (const Parameter& parameter : parameters) {
    std::visit([&](const auto* field) { values[parameter.name] = *field; }, parameter.field);
  }
  return values;
}

}  // namespace

Json default_params() {
  Options options;
  return values_of(all_parameters(options));
}

Json reference_params() {
  Options options;
  return values_of(layout_parameters(options));
}

std::optional<std::string> value_problem(const std::string& name, const Json& value) {
  Options options;
  if (auto problem = set_parameter(all_parameters(options), name, value)) return problem;
  std::error_code error;
  if (fs::path(options.text_file).is_absolute() && !fs::is_regular_file(options.text_file, error)) {
    return fmt::format("`text_file` must name a file, and {} is none", options.text_file);
  }
  return std::nullopt;
}

Options parse_options(const Json& params) {
  Options options;
  const std::vector<Parameter> parameters = all_parameters(options);
  for (const auto& [name, value] : params.items()) {
    // The scenario layer derives these, and so does the trainer.
    if (name == "data_parallel" || name == "micro_batch" || (name == "context_parallel" && value == 1)) continue;
    if (auto problem = set_parameter(parameters, name, value)) throw InputError(*problem);
  }
  return options;
}

}  // namespace gradgate::builtin
