#include "scenario/plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/text.hpp"
#include "scenario/node.hpp"

namespace gradgate {
namespace {

Json describe_run(const RunSpec& spec, const CommandOf& command_of) {
  const Invocation run = instantiate(spec, {});
  Json json{{"key", spec.key},
            {"params", spec.params.to_json()},
            {"launcher", name_of(run.launcher)},
            {"world_size", run.world_size},
            {"command", command_of(run)}};
  if (run.builtin) json["builtin"] = run.builtin_params;
  if (!run.builtin) json["cwd"] = run.cwd.string();
  if (!run.setup.empty()) json["setup"] = run.setup;
  if (!run.env.empty()) json["env"] = run.env;
  if (!run.files.empty()) json["files"] = run.files;
  if (!run.logs.path.empty()) json["logs"] = run.logs.path;
  if (run.probe.steps) json["steps"] = *run.probe.steps;
  if (run.gpus > 0) json["gpus"] = run.gpus;
  return json;
}

Json describe_expectation(const Expectation& expectation) {
  Json json;
  for (const Verdict verdict : expectation.verdicts) json["verdicts"].push_back(name_of(verdict));
  if (expectation.metric) json["metric"] = *expectation.metric;
  if (expectation.step) json["step"] = *expectation.step;
  if (expectation.ratio) json["ratio"] = *expectation.ratio;
  if (!expectation.why.empty()) json["why"] = expectation.why;
  return json;
}

Json describe_scenario(const Scenario& scenario, const CommandOf& command_of) {
  Json cells = Json::array();
  Json references = Json::array();
  std::map<std::string, std::size_t> numbers;
  for (const Cell& cell : scenario.cells) {
    Json json{{"id", cell.id}, {"expect", describe_expectation(cell.expectation)}};
    if (cell.skip_reason) {
      json["skipped"] = *cell.skip_reason;
    } else {
      json["run"] = describe_run(cell.run, command_of);
      for (const LogSource& log : cell.reference_logs) json["reference_logs"].push_back(log.path);
    }
    if (!cell.skip_reason && cell.reference_logs.empty()) {
      const auto [number, fresh] = numbers.emplace(cell.reference.key, references.size());
      if (fresh) references.push_back(describe_run(cell.reference, command_of));
      json["reference"] = number->second;
    }
    cells.push_back(std::move(json));
  }
  return {{"name", scenario.name}, {"path", scenario.path.string()}, {"references", references}, {"cells", cells}};
}

/// Collects lines, with a user's control characters made visible.
class PlanPrinter {
 public:
  std::string take() { return std::move(text_); }

  void scenario(const Json& scenario) {
    const Json& cells = scenario["cells"];
    const Json& references = scenario["references"];
    const auto skipped = std::ranges::count_if(cells, [](const Json& cell) { return cell.contains("skipped"); });
    if (!text_.empty()) line("");
    line(fmt::format("{}: {}, {} skipped, {}", scenario["name"].get<std::string>(), counted(cells.size(), "cell"),
                     skipped, counted(references.size(), "reference")));
    folder_ = fs::path(scenario["path"].get<std::string>()).parent_path();
    field("folder", folder_);
    setups_.clear();
    for (std::size_t i = 0; i < references.size(); ++i) {
      line("");
      line(fmt::format("reference {}", i + 1));
      run(references[i]);
    }
    first_with_key_.clear();
    for (const Json& entry : cells) cell(entry, references);
  }

 private:
  void line(std::string_view text) {
    for (const char letter : text) {
      const auto code = static_cast<unsigned char>(letter);
      text_ += (code < ' ' && letter != '\t') || code == 127 ? fmt::format("\\x{:02x}", code) : std::string(1, letter);
    }
    text_ += '\n';
  }

  void field(std::string_view name, std::string_view value) { line(fmt::format("  {:<10} {}", name, value)); }

  /// Braces around a single word mean nothing to a shell, so {out} needs no quotes.
  static std::string typed(const Names& words) {
    Names shown;
    for (const std::string& word : words) {
      std::string bare = word;
      std::erase_if(bare, [](char letter) { return letter == '{' || letter == '}'; });
      const bool plain =
          shell_quote(bare) == bare && !(contains(word, "{") && (contains(word, ",") || contains(word, "..")));
      shown.push_back(plain ? word : shell_quote(word));
    }
    return fmt::format("{}", fmt::join(shown, " "));
  }

  void run(const Json& run) {
    if (run.contains("setup") && setups_.insert(run["setup"].dump()).second)
      field("setup", typed(run["setup"]) + "  (once)");
    if (run.contains("builtin")) {
      Names settings;
      for (const auto& entry : run["builtin"].items())
        settings.push_back(entry.key() + "=" + Value::of(entry.value()).text);
      field("built-in", typed(settings));
    }
    if (!run["command"].empty()) field("command", typed(run["command"]));
    if (run["launcher"] == "local" && run["world_size"] > 1) field("ranks", run["world_size"].dump());
    if (run.value("cwd", folder_) != folder_) field("cwd", run["cwd"].get<std::string>());
    const Json env = run.value("env", Json::object());
    for (const auto& entry : env.items()) field("env", entry.key() + "=" + typed({entry.value().get<std::string>()}));
    const Json files = run.value("files", Json::object());
    for (const auto& entry : files.items()) {
      field("file", "{out}/" + entry.key());
      for (const std::string& text : split(trim(entry.value().get<std::string>()), '\n')) field("", "| " + text);
    }
    for (const char* name : {"logs", "steps", "gpus"}) {
      if (run.contains(name)) field(name, Value::of(run[name]).text);
    }
  }

  void cell(const Json& cell, const Json& references) {
    const auto id = cell["id"].get<std::string>();
    line("");
    line(id);
    if (cell.contains("skipped")) {
      field("skipped", cell["skipped"].get<std::string>());
      return;
    }
    run(cell["run"]);
    const Json& key = cell["run"]["key"];
    if (const auto [first, fresh] = first_with_key_.emplace(key, id); !fresh) field("same as", first->second);
    if (cell.contains("reference")) {
      const auto index = cell["reference"].get<std::size_t>();
      const bool rerun = references[index]["key"] == key;
      field("against",
            fmt::format("reference {}{}", index + 1, rerun ? ", which it repeats: a test of determinism" : ""));
    }
    for (const Json& log : cell.value("reference_logs", Json::array())) field("against", log.get<std::string>());
    const Json& expect = cell["expect"];
    std::string outcome = fmt::format("{}", fmt::join(expect["verdicts"].get<Names>(), " or "));
    for (const char* name : {"metric", "step", "ratio"}) {
      if (expect.contains(name)) outcome += fmt::format(", {} {}", name, Value::of(expect[name]).text);
    }
    if (outcome != "pass")
      field("expect", outcome + (expect.contains("why") ? ": " + expect["why"].get<std::string>() : ""));
  }

  std::string text_;
  std::string folder_;
  std::set<std::string> setups_;
  std::map<std::string, std::string> first_with_key_;
};

}  // namespace

Json plan_json(const std::vector<Scenario>& scenarios, const CommandOf& command_of) {
  Json plan{{"version", 1}, {"scenarios", Json::array()}};
  for (const Scenario& scenario : scenarios) plan["scenarios"].push_back(describe_scenario(scenario, command_of));
  return plan;
}

std::string plan_text(const Json& plan) {
  PlanPrinter printer;
  for (const Json& scenario : plan["scenarios"]) printer.scenario(scenario);
  return printer.take();
}

}  // namespace gradgate
