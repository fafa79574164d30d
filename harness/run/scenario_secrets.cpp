#include "run/scenario_secrets.hpp"

#include "common/text.hpp"
#include "reports/secrets.hpp"
#include "scenario/yaml.hpp"

namespace gradgate {
namespace {

/// The report holds the whole text, also what is written for cells that do not run.
void add_written(const Node& node, std::set<std::pair<std::string, std::string>>& variables) {
  for (const Node& child : node.children) {
    const bool is_variable = node.key == "env" && child.kind == Node::Kind::scalar;
    if (is_variable && !contains(child.text, "{")) variables.emplace(child.key, child.text);
    add_written(child, variables);
  }
}

}  // namespace

std::set<std::pair<std::string, std::string>> variables_of(const Scenario& scenario) {
  std::set<std::pair<std::string, std::string>> variables;
  add_written(parse_yaml(scenario.text, scenario.path), variables);
  for (const auto& cell : scenario.cells) {
    if (cell.skip_reason) continue;
    for (const auto& variable : instantiate(cell.run, {}).env) variables.insert(variable);
    if (!cell.reference_logs.empty()) continue;
    for (const auto& variable : instantiate(cell.reference, {}).env) variables.insert(variable);
  }
  return variables;
}

void mask_secrets_of(const Scenario& scenario) {
  for (const auto& [name, value] : variables_of(scenario)) Secrets::own().add(name, value);
}

}  // namespace gradgate
