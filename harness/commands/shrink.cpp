#include "commands/shrink.hpp"

#include <algorithm>
#include <set>

#include "common/error.hpp"
#include "launch/stop.hpp"
#include "model/axes.hpp"
#include "reports/outputs.hpp"
#include "run/looks.hpp"

namespace gradgate {
namespace {

using Change = std::vector<std::pair<std::string, Value>>;

class Shrinker {
 public:
  Shrinker(const Scenario& scenario, const Cell& cell, const fs::path& target, const GateOptions& options)
      : scenario_(scenario),
        cell_(cell),
        target_(fs::absolute(target)),
        out_(options.out, options.default_out),
        trainings_(out_, options.runner) {
    out_.clear_runs();
  }

  std::optional<std::string> run() {
    const auto first = attempt({});
    if (!first || first->verdict == Verdict::pass || first->verdict == Verdict::skipped) return std::nullopt;
    failure_ = *first;
    fmt::print(stderr, "{}: {}\n", name_of(failure_.verdict), printable(failure_.explanation));
    // One axis may give way only once another has.
    for (bool shrunk = true; shrunk && !stop_requested();) {
      shrunk = false;
      for (const auto& name : axes()) {
        const auto options = smaller(name);
        shrunk = std::ranges::any_of(options, [&](const Change& change) { return accept(change); }) || shrunk;
      }
    }
    fmt::print(stderr, "smallest: {}\n", printable(dump_json(failure_.params)));
    return text_with(changes_);
  }

 private:
  [[nodiscard]] std::string text_with(const Params& changes) const {
    return single_cell_scenario(scenario_, cell_, changes, target_.parent_path());
  }

  [[nodiscard]] std::vector<std::string> axes() const {
    std::vector<std::string> names{"steps"};
    for (const auto& each : axis::table) names.emplace_back(each.name);
    for (const auto& varied : scenario_.axes) {
      if (std::ranges::count(names, varied) == 0) names.push_back(varied);
    }
    return names;
  }

  [[nodiscard]] const Value* current(const std::string& name) const {
    const Value* changed = changes_.find(name);
    return changed != nullptr ? changed : cell_.run.params.find(name);
  }

  /// Changes that make one axis smaller, the smallest first.
  [[nodiscard]] std::vector<Change> smaller(const std::string& name) const {
    std::vector<Change> options;
    const Value* value = current(name);
    if (value == nullptr) return options;
    const auto* const layout = axis::find(name);
    const bool counts = name == "steps" || layout != nullptr || name.ends_with("_parallel");
    const std::int64_t least = layout != nullptr ? layout->on_one_device : 1;
    if (!counts || !value->json.is_number_integer()) {
      // Other axes go back along the grid, which lists the plainest value first.
      for (const auto& other : scenario_.cells) {
        const Value* earlier = other.run.params.find(name);
        if (earlier != nullptr && *earlier == *value) break;
        if (earlier != nullptr && std::ranges::count(options, Change{{name, *earlier}}) == 0)
          options.push_back({{name, *earlier}});
      }
      return options;
    }
    const auto now = value->json.get<std::int64_t>();
    std::set<std::int64_t> sizes{least, 1, 2, 3, now / 2};
    if (name == "steps" && failure_.first_divergence)
      sizes = {std::max<std::int64_t>(1, failure_.first_divergence->step), failure_.first_divergence->step + 1,
               now / 2};
    for (const auto size : sizes) {
      if (size >= now || size < least) continue;
      Change& change = options.emplace_back(Change{{name, Value::of(size)}});
      // A parallel axis takes its processes with it.
      if (name.ends_with("_parallel"))
        change.emplace_back("world_size", Value::of(current("world_size")->json.get<std::int64_t>() / now * size));
    }
    return options;
  }

  std::optional<CellReport> attempt(const Params& changes) {
    const std::string text = text_with(changes);
    if (!tried_.insert(text).second) return std::nullopt;
    const Scenario scenario = parse_scenario(text, target_);
    for (;;) {
      const int revision = trainings_.device_revision(scenario);
      Reference reference(trainings_, scenario, scenario.cells.front());
      CellReport cell = examine(scenario, scenario.cells.front(), trainings_, reference);
      if (trainings_.device_revision(scenario) == revision) return cell;
    }
  }

  bool accept(const Change& change) {
    Params changes = changes_;
    for (const auto& [name, value] : change) changes.set(name, value);
    std::optional<CellReport> result;
    try {
      result = attempt(changes);
    } catch (const InputError&) {
      return false;  // The subject cannot take this value.
    }
    if (!result || stop_requested()) return false;
    const bool same = result->verdict == failure_.verdict && result->pattern == failure_.pattern;
    fmt::print(stderr, "  {}={}: {}\n", printable(change.front().first), printable(change.front().second.text),
               same ? "fails the same way" : fmt::format("{} {}", name_of(result->verdict), name_of(result->pattern)));
    if (!same) return false;
    changes_ = std::move(changes);
    failure_ = *std::move(result);
    return true;
  }

  const Scenario& scenario_;
  const Cell& cell_;
  fs::path target_;
  OutputFolder out_;
  Trainings trainings_;
  Params changes_;
  CellReport failure_;
  std::set<std::string> tried_;
};

}  // namespace

std::optional<std::string> shrink(const Scenario& scenario, const Cell& cell, const fs::path& target,
                                  const GateOptions& options) {
  stop_on_signals(false);
  return Shrinker(scenario, cell, target, options).run();
}

}  // namespace gradgate
