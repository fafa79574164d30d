#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "common/error.hpp"
#include "common/text.hpp"
#include "scenario/cells.hpp"

namespace gradgate {
namespace {

/// One `--only`: a cell's id, or `k=v,…`.
class CellFilter {
 public:
  CellFilter(std::string text, const std::vector<Scenario>& scenarios) : text_(std::move(text)) {
    for (const Scenario& scenario : scenarios) {
      if (std::ranges::find(scenario.cells, text_, &Cell::id) != scenario.cells.end()) return;
    }
    for (const std::string& word : split(text_, ',')) {
      if (!terms_.empty() && !contains(word, "=")) {  // `world_size=2,4`
        terms_[last_].emplace_back(trim(word));
        continue;
      }
      const Node term = Node::from_option("--only", word);
      last_ = term.key;
      terms_[last_].push_back(term.text);
    }
  }

  [[nodiscard]] bool matches(const Cell& cell) const {
    if (terms_.empty()) return cell.id == text_;
    const bool builtin = cell.run.subject->builtin;
    const Params params = with_defaults(cell.run.params, builtin);
    return std::ranges::all_of(terms_, [&](const auto& term) {
      const Value* value = params.find(term.first);
      return value != nullptr && std::ranges::any_of(term.second, [&](const std::string& text) {
               return *value == typed_value(term.first, Value::parse(text), builtin) || id_text(value->text) == text;
             });
    });
  }

  [[noreturn]] void fail(const std::vector<Scenario>& scenarios) const {
    std::map<std::string, std::set<std::string>> values;
    for (const Scenario& scenario : scenarios) {
      for (const Cell& cell : scenario.cells) {
        for (const auto& [name, value] : with_defaults(cell.run.params, cell.run.subject->builtin)) {
          values[name].insert(value.text);
        }
      }
    }
    Names names;
    for (const auto& [name, texts] : values) names.push_back(name);
    std::string hint = "; `gradgate plan` lists the cells";
    for (const auto& [name, wanted] : terms_) {
      if (!values.contains(name)) {
        hint = fmt::format(": there is no parameter `{}`{}", name, suggestion(name, names));
      } else if (!values[name].contains(wanted[0])) {
        hint = fmt::format(": `{}` is only ever {}", name, fmt::join(values[name], ", "));
      }
    }
    throw InputError(fmt::format("--only {} selects no cell{}", text_, hint));
  }

 private:
  std::string text_;
  std::string last_;
  std::map<std::string, Names> terms_;
};

}  // namespace

void select_cells(std::vector<Scenario>& scenarios, const std::vector<std::string>& filters) {
  std::map<std::string, fs::path> paths;
  for (const Scenario& scenario : scenarios) {
    if (const auto [first, fresh] = paths.emplace(scenario.name, scenario.path); !fresh) {
      throw InputError(fmt::format("{} and {} are both named `{}`, so their cells would share ids; change one's `name`",
                                   first->second.string(), scenario.path.string(), scenario.name));
    }
  }
  if (filters.empty()) return;

  std::set<std::string> selected;
  for (const std::string& text : filters) {
    const CellFilter filter(text, scenarios);
    bool matched = false;
    for (const Scenario& scenario : scenarios) {
      for (const Cell& cell : scenario.cells) {
        if (!filter.matches(cell)) continue;
        selected.insert(cell.id);
        matched = true;
      }
    }
    if (!matched) filter.fail(scenarios);
  }
  for (Scenario& scenario : scenarios) {
    std::erase_if(scenario.cells, [&](const Cell& cell) { return !selected.contains(cell.id); });
  }
  std::erase_if(scenarios, [](const Scenario& scenario) { return scenario.cells.empty(); });
}

}  // namespace gradgate
