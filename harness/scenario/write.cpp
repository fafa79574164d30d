#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "common/error.hpp"
#include "common/text.hpp"
#include "scenario/cells.hpp"
#include "scenario/placeholders.hpp"
#include "scenario/yaml.hpp"

namespace gradgate {
namespace {

constexpr int default_global_batch = 16;
constexpr int default_steps = 5;

Node scalar(const Json& value) { return Node::of(Value::of(value)); }

Node mapping_of(const Params& params) {
  Node map = Node::empty(Node::Kind::map, true);
  for (const auto& [name, value] : params) map.set(name, Node::of(value));
  return map;
}

fs::path way_between(const fs::path& from, const fs::path& to) {
  return fs::relative(fs::absolute(to), fs::absolute(from.empty() ? "." : from));
}

/// Rewrites a scenario's relative paths for a file in another folder.
struct Move {
  fs::path way_back;
  Params params;

  void path(Node* node) const {
    if (node == nullptr || node->text.empty()) return;
    const std::string filled = fill(node->text, params);
    if (filled.starts_with('/') || filled.starts_with("{out}") || filled.starts_with("{shared}")) return;
    node->text = node->text == "." ? way_back : (way_back / node->text).lexically_normal();
  }

  void subject(Node* node) const {
    if (node == nullptr) return;
    if (node->find("command") != nullptr && node->find("cwd") == nullptr && way_back != ".")
      node->set("cwd", scalar("."));
    path(node->find("cwd"));
    path(node->find("hostfile"));
  }

  void logs(Node* node) const {
    if (node == nullptr) return;
    if (node->kind != Node::Kind::list) {
      path(node->kind == Node::Kind::map ? node->find("path") : node);
      return;
    }
    for (Node& item : node->children) logs(&item);
  }
};

Node thresholds_node(const std::map<std::string, Threshold>& thresholds) {
  Node map = Node::empty(Node::Kind::map, true);
  for (const auto& [metric, threshold] : thresholds) {
    const char* word = threshold.kind == Threshold::Kind::off ? "off" : "auto";
    map.set(metric, threshold.kind == Threshold::Kind::fixed ? scalar(threshold.value) : scalar(word));
  }
  return map;
}

Node list_of(const Names& words, bool quoted) {
  Node list = Node::empty(Node::Kind::list, true);
  for (const std::string& word : words) {
    list.children.push_back(
        {.kind = Node::Kind::scalar, .text = quoted ? word : std::string(trim(word)), .quoted = quoted});
  }
  return list;
}

/// One line where the words need no quotes, as a person would write it.
Node command_node(const Names& command) {
  const bool plain = std::ranges::all_of(command, [](const std::string& word) {
    return !word.empty() && word.find_first_of(" \t\r\n\"'\\<>|&;") == std::string::npos;
  });
  return plain ? scalar(fmt::format("{}", fmt::join(command, " "))) : list_of(command, true);
}

/// The training's script names the scenario, or else its program.
std::string name_of_command(const Names& command) {
  const auto script = std::ranges::find_if(command, [](const std::string& word) { return word.ends_with(".py"); });
  const std::string stem = fs::path(script == command.end() ? command[0] : *script).stem();
  return stem.empty() || contains(stem, "\n") ? "check" : stem;
}

Node grid_for_command(const std::set<std::string>& used, const std::string& launcher, const CommandOptions& options,
                      const Params& params) {
  const bool takes_ranks = used.contains("world_size") || used.contains("data_parallel");
  const bool splits =
      takes_ranks || used.contains("micro_batch") || used.contains("global_batch") || used.contains("accumulation");
  if (!splits && options.grid.empty()) {
    throw InputError(
        "the command has no placeholder through which the batch is split, so each layout would train on another batch. "
        "Pass {micro_batch} as each rank's batch size, as in\n"
        "  gradgate check -- python train.py --batch {micro_batch} --accum {accumulation}\n"
        "or {global_batch} to a script that divides the batch among its ranks itself");
  }
  if (launcher == "none" && !takes_ranks &&
      (options.launcher.empty() || (!used.contains("accumulation") && options.grid.empty()))) {
    throw InputError("the command starts its own ranks; pass it {world_size} as their number");
  }
  Node grid = Node::empty(Node::Kind::map);
  const auto add_default = [&](const std::string& name) {
    const Value* value = params.find(name);
    grid.set(name, list_of(value == nullptr ? Names{"1", "2"} : Names{value->text}, false));
  };
  if (launcher != "none" || takes_ranks) add_default("world_size");
  if (used.contains("accumulation")) add_default("accumulation");
  for (const std::string& word : options.grid) {
    const Node axis = Node::from_option("--grid", word);
    if (axis.text.empty()) axis.fail("list the values, as in world_size=1,2,4");
    if (params.find(axis.key) != nullptr) axis.fail(fmt::format("--set fixes `{}`; keep one of the two", axis.key));
    grid.set(axis.key, list_of(split(axis.text, ','), false)).origin = axis.origin;
  }
  return grid;
}

}  // namespace

std::string single_cell_scenario(const Scenario& scenario, const Cell& cell, const Params& changes,
                                 const fs::path& folder) {
  Node root = parse_yaml(scenario.text, scenario.path);
  override_keys(root, scenario.overridden_keys);
  const Blueprint blueprint = read_blueprint(root, scenario.path, {});
  Params given = given_params(cell.run.params, blueprint.derive);
  for (const auto& [name, value] : given_params(changes, blueprint.derive)) given.set(name, value);

  // The cell keeps the axes that its id has.
  const std::string id_values = "," + cell.id.substr(scenario.name.size() + 1);
  Params shown;
  Params rest;
  for (const auto& [name, value] : given) (contains(id_values, "," + name + "=") ? shown : rest).set(name, value);

  std::erase_if(root.children, [](const Node& entry) { return entry.key.starts_with("x-"); });
  for (const char* key : {"$schema", "grid", "exclude", "sample", "expect"}) root.erase(key);
  root.set("version", scalar(1));
  root.set("name", scalar(scenario.name));
  root.set("params", mapping_of(rest));
  root.set("include", Node::empty(Node::Kind::list)).children.push_back(mapping_of(shown));
  if (!scenario.thresholds.empty()) root.set("thresholds", thresholds_node(scenario.thresholds));

  const Move move{.way_back = way_between(folder, blueprint.folder), .params = given};
  move.subject(root.find("subject"));
  if (blueprint.subject->builtin) {
    move.path(root.find("params")->find("text_file"));
    move.path(root.find("include")->children[0].find("text_file"));
  }
  if (Node* reference = root.find("reference")) {
    move.subject(reference->find("subject"));
    move.logs(reference->find("log"));
    Node* params = reference->find("params");
    if (params != nullptr && blueprint.reference_subject->builtin) move.path(params->find("text_file"));
  }
  return write_yaml(root);
}

std::string scenario_for_command(const std::vector<std::string>& command, const CommandOptions& options) {
  if (command.empty())
    throw InputError(
        "give the training's command after --, as in `gradgate check -- python train.py --batch {micro_batch}`");
  Names words = command;
  if (command.size() == 1 && contains(command[0], " ") &&
      !placeholders_in(command[0]).empty()) {  // All in one pair of quotes.
    words.clear();
    for (const Node& word : command_words({.kind = Node::Kind::scalar, .key = "the command", .text = command[0]})) {
      words.push_back(word.text);
    }
  }
  std::set<std::string> used;
  for (const std::string& word : words) {
    for (const std::string& name : placeholders_in(word)) used.insert(name);
  }
  Params params;
  for (const std::string& word : options.set) {
    const Node setting = Node::from_option("--set", word);
    params.set(setting.key, read_parameter(setting, false));
  }
  std::string launcher = options.launcher;
  if (launcher.empty()) launcher = starts_own_ranks(words) ? "none" : "local";
  // A misspelt {micro_batch} deserves its own message, which the reader gives.
  const bool misspelt =
      std::ranges::any_of(used, [](const std::string& name) { return !suggestion(name, {"micro_batch"}).empty(); });
  if (misspelt) used.insert("micro_batch");
  Node grid = grid_for_command(used, launcher, options, params);

  const fs::path cwd = options.cwd.empty() ? fs::current_path() : options.cwd;
  const fs::path folder = options.folder.empty() ? cwd : options.folder;
  Node subject = Node::empty(Node::Kind::map);
  subject.set("command", command_node(words));
  if (const fs::path way = way_between(folder, cwd); way != ".") subject.set("cwd", scalar(way.string()));
  if (launcher != "local") subject.set("launcher", scalar(launcher));
  if (!used.contains("steps")) subject.set("steps", scalar("{steps}"));
  if (options.neutralize) subject.set("neutralize", scalar(true));

  Params values;
  if (used.contains("micro_batch") || used.contains("global_batch"))
    values.set("global_batch", Value::of(default_global_batch));
  values.set("steps", Value::of(default_steps));
  for (const auto& [name, value] : params) values.set(name, value);
  Node params_node = mapping_of(values);
  for (const Node& axis : grid.children) params_node.erase(axis.key);

  Node root = Node::empty(Node::Kind::map);
  root.set("version", scalar(1));
  root.set("name", scalar(name_of_command(words)));
  root.set("subject", std::move(subject));
  root.set("params", std::move(params_node));
  root.set("grid", std::move(grid));
  if (!options.thresholds.empty()) root.set("thresholds", thresholds_node(parse_thresholds(options.thresholds)));
  override_keys(root, options.keys);
  // Checked here, so that an error names no line of a file that the user has never seen.
  for (const Names& settings : {Names(), options.set}) build_scenario(root, folder / "check.yaml", {.set = settings});
  return write_yaml(root);
}

}  // namespace gradgate
