#include "commands/discovery.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include "commands/likely_edits.hpp"
#include "common/secrets.hpp"
#include "common/text.hpp"
#include "judge/evidence/evidence.hpp"
#include "judge/evidence/own_rows.hpp"
#include "launch/channel.hpp"
#include "reports/escape.hpp"
#include "run/gate.hpp"
#include "run/trainings.hpp"

namespace gradgate {
namespace {

// Each way of dividing the batch gives another number of rows: 8, 4, 2 or 1.
constexpr int trial_ranks = 2;
constexpr int trial_accumulation = 4;
constexpr int trial_batch = 8;

constexpr double slow_run_seconds = 30;
constexpr double usual_runs = 12;  // For four cells that need pins.

/// What the first step of a run was made of.
struct StepShape {
  std::int64_t passes = 0;  ///< On one rank.
  std::int64_t pass_rows = 0;
  std::int64_t rows = 0;  ///< On all ranks; those that draw the same rows count once.
  bool ranks_share_rows = false;
};

std::optional<StepShape> shape_of(const Run& run) {
  if (run.outcome.kind != Outcome::Kind::finished || run.trace.last_step() == 0) return std::nullopt;
  const auto& passes = run.trace.ranks.front().steps.at(1).passes;
  if (passes.empty() || passes.front() == 0) return std::nullopt;
  const OwnRows rows(run.trace, false);
  return StepShape{std::ssize(passes), passes.front(), rows.size(1),
                   rows.groups().size() > 1 && std::ranges::max(rows.groups()) == 0};
}

/// Two copies of a script that starts its own ranks get in each other's way.
bool has_ranks_twice(const Run& run) {
  const auto port_taken = [](const ProcessEnd& process) {
    return contains(lower(process.log_tail), "address already in use");
  };
  return std::ranges::any_of(run.outcome.processes, port_taken) ||
         std::ranges::any_of(run.trace.ranks, [](const RankTrace& rank) { return rank.probe_error.has_value(); });
}

bool ends_with_words(const Run& run, std::initializer_list<std::string_view> words) {
  constexpr std::size_t last_letters = 300;
  return std::ranges::any_of(run.outcome.processes, [&](const ProcessEnd& process) {
    const std::string& log = process.log_tail;
    const std::string end = lower(log.substr(log.size() - std::min(log.size(), last_letters)));
    return std::ranges::any_of(words, [&](std::string_view word) { return contains(end, word); });
  });
}

bool refuses_one_rank(const Run& run) {
  return run.trace.last_step() == 0 && run.log.series.empty() &&
         ends_with_words(run, {"world_size", "world size", "gpus", " ranks", " processes"});
}

std::shared_ptr<const fs::path> temporary_folder() {
  std::string name = fs::temp_directory_path() / "gradgate-first-XXXXXX";
  checked(::mkdtemp(name.data()) == nullptr ? -1 : 0, "cannot make a temporary folder; set TMPDIR");
  return {new fs::path(name), [](const fs::path* folder) {
            std::error_code ignored;
            fs::remove_all(*std::unique_ptr<const fs::path>(folder), ignored);
          }};
}

void say(const std::string& sentence) { fmt::print(stderr, "{}\n", printable(Secrets::own().masked(sentence))); }

class Trials {
 public:
  Trials(const std::vector<std::string>& command, CommandOptions options, const RunnerOptions& runner,
         const fs::path& folder)
      : words_(words_of_command(command, options.question())),
        options_(std::move(options)),
        out_(folder, ""),
        trainings_(out_, runner) {
    const auto sets_layout = [](const std::string& word) {
      return std::ranges::any_of(std::array{"world_size=", "accumulation=", "global_batch=", "steps="},
                                 [&](const char* name) { return word.starts_with(name); });
    };
    has_one_rank_ = std::ranges::count(options_.set, "world_size=1") > 0;
    std::erase_if(options_.set, sets_layout);
    std::erase_if(options_.grid, sets_layout);
  }

  Discovery learn() {
    const bool takes_batch = uses("micro_batch") || uses("global_batch");
    if (has_one_rank_ && !takes_batch && options_.question() != Question::split) return {};
    // One rank goes first: if that fails, so will the reference.
    Run alone = takes_batch ? Run{} : run_on_one_rank();
    if (alone.outcome.kind != Outcome::Kind::finished) return {habits_, device_};
    const Run both = run_on_two_ranks();
    if (!takes_batch && habits_.starts_own_ranks && alone.trace.ranks.size() != 1) alone = run(1, 1);
    habits_.trains_alone = both.trace.fact(&Facts::group_size) == 1;
    const auto shape = shape_of(both);
    const auto unsplit = shape_of(alone);
    if (shape) {
      say(fmt::format("On {} ranks, a step had {} of {} on each.", trial_ranks, passes_text(shape->passes),
                      counted(shape->pass_rows, "row")));
      learn_accumulation(*shape);
    }
    if (takes_batch && shape) {
      learn_batch(*shape);
    } else if (takes_batch) {
      habits_.batch_over_ranks = habits_.batch_over_passes = uses("global_batch");
    } else if (options_.question() != Question::split) {
      return {habits_, device_};
    } else if (shape && unsplit) {
      learn_growth(*shape, *unsplit, Evidence{{&alone}, &both}.splits_weights());
    } else if (both.outcome.kind == Outcome::Kind::finished && !alone.log.series.empty() && !habits_.starts_own_ranks) {
      return {.device = device_};
    }
    return {habits_, device_};
  }

 private:
  static std::string passes_text(std::int64_t passes) {
    return fmt::format("{} micro-batch{}", passes, passes == 1 ? "" : "es");
  }

  [[nodiscard]] bool uses(const char* name) const {
    return uses_placeholder(words_, name) || uses_placeholder(options_.keys, name);
  }
  [[nodiscard]] int accumulation() const { return uses("accumulation") ? trial_accumulation : 1; }

  Run run(int world_size, int accumulation) {
    CommandOptions options = options_;
    options.habits = {.starts_own_ranks = habits_.starts_own_ranks,
                      .asserts_several_ranks = habits_.asserts_several_ranks,
                      .batch_over_ranks = uses("global_batch"),
                      .batch_over_passes = uses("global_batch")};
    options.set.emplace_back("steps=1");
    if (options.launcher != "none" || uses("world_size") || uses("devices"))
      options.set.push_back(fmt::format("world_size={}", world_size));
    if (uses("accumulation")) options.set.push_back(fmt::format("accumulation={}", accumulation));
    if (uses("micro_batch") || uses("global_batch")) {
      options.set.push_back(
          fmt::format("global_batch={}", trial_batch * (uses("micro_batch") ? world_size * accumulation : 1)));
    }
    Scenario scenario = parse_scenario(scenario_for_command(words_, options), options.folder / "check.yaml");
    scenario.cells.resize(1);
    if (scenario.cells.front().skip_reason) return {.outcome = {.kind = Outcome::Kind::broken}};
    check_runnable({scenario});
    const fs::path& listing = trainings_.runner().reads();
    say(fmt::format("Running one step on {}, to see how the script takes its batch.", counted(world_size, "rank")));
    Run trial = trainings_.run(scenario, scenario.cells.front().run, "first-run", {.without_census = true});
    if (!std::exchange(has_suggested_, trial.trace.last_step() > 0)) suggest(trial, listing);
    device_ = trainings_.device(scenario);
    return trial;
  }

  void suggest(const Run& trial, const fs::path& listing) {
    const bool lacks_memory = ends_with_words(trial, {"out of memory", "memoryerror", "allocate memory"});
    if (trial.outcome.seconds > slow_run_seconds && trial.finished()) {
      say(fmt::format("That took {:.0f} s, so the grid may take {:.0f} minutes.", trial.outcome.seconds,
                      std::ceil(usual_runs * trial.outcome.seconds / 60)));
    }
    const bool is_small = std::ranges::count(options_.keys, "subject.miniature=true") > 0;
    if (!is_small && (lacks_memory || trial.outcome.seconds > slow_run_seconds))
      say("With --miniature, the gate trains the same architecture made small.");
    if (uses("micro_batch") || uses("global_batch") || uses("accumulation") || options_.question() != Question::split)
      return;
    std::vector<std::string> words{"gradgate", "check"};
    for (const auto& edit : likely_edits(listing)) words.insert(words.end(), {"--edit", edit});
    if (words.size() == 2) return;
    if (!options_.launcher.empty()) words.insert(words.end(), {"--launcher", options_.launcher});
    if (is_small) words.emplace_back("--miniature");
    words.emplace_back("--");
    words.insert(words.end(), words_.begin(), words_.end());
    say("The command has no placeholder for its batch, but a file that it reads has such keys. To gate more layouts, "
        "try");
    say("  " + shell_join(words));
  }

  Run run_on_one_rank() {
    Run as_written = run(1, 1);
    if (!refuses_one_rank(as_written) || !ends_with_words(as_written, {"assertionerror"})) return as_written;
    habits_.asserts_several_ranks = true;
    Run unchecked = run(1, 1);
    habits_.asserts_several_ranks = unchecked.trace.last_step() > 0;
    if (!habits_.asserts_several_ranks) return as_written;
    say("The script asserts that it has several ranks, so the reference runs on one with Python's assertions off.");
    return unchecked;
  }

  Run run_on_two_ranks() {
    Run launched = run(trial_ranks, accumulation());
    const bool failed = launched.outcome.kind != Outcome::Kind::finished;
    if (!options_.launcher.empty() ||
        !(has_ranks_twice(launched) || (failed && (uses("world_size") || uses("devices")))))
      return launched;
    habits_.starts_own_ranks = true;
    Run own = run(trial_ranks, accumulation());
    habits_.starts_own_ranks = own.trace.ranks.size() == trial_ranks && !has_ranks_twice(own);
    if (!habits_.starts_own_ranks) return launched;
    say("The script starts its own ranks.");
    return own;
  }

  void learn_accumulation(const StepShape& shape) {
    if (!uses("accumulation")) return;
    habits_.accumulation_over_ranks = shape.passes * trial_ranks == trial_accumulation;
    if (habits_.accumulation_over_ranks)
      say("It divides its accumulation among the ranks, so it is given that of all ranks.");
    if (shape.passes == trial_accumulation) say("Its accumulation is for each rank.");
  }

  void learn_batch(const StepShape& shape) {
    // Ranks with the same rows have divided nothing, and a batch that fits no division is left as the user gave it.
    habits_.batch_over_ranks = habits_.batch_over_passes = uses("global_batch");
    if (shape.ranks_share_rows || (uses("micro_batch") && uses("global_batch"))) return;
    const std::int64_t passes = habits_.accumulation_over_ranks ? shape.passes : accumulation();
    for (const bool over_passes : {false, true}) {
      for (const bool over_ranks : {false, true}) {
        if (over_passes && accumulation() == 1) continue;
        if (shape.pass_rows * (over_ranks ? trial_ranks : 1) * (over_passes ? passes : 1) != trial_batch) continue;
        habits_.batch_over_ranks = over_ranks;
        habits_.batch_over_passes = accumulation() == 1 ? over_ranks : over_passes;
        say(fmt::format("Its batch size is for {}{}.", habits_.batch_over_ranks ? "all ranks together" : "each rank",
                        accumulation() == 1 ? ""
                        : over_passes       ? ", and for the whole step"
                                            : ", and for one micro-batch"));
        return;
      }
    }
  }

  void learn_growth(const StepShape& shape, const StepShape& unsplit, bool splits_model) {
    // Whole replicas that draw the same rows are meant to have their own, and the gate will say so.
    const bool replicas_share = shape.ranks_share_rows && !splits_model;
    const std::int64_t rows = shape.rows * (replicas_share ? trial_ranks : 1);
    const std::int64_t passes = habits_.accumulation_over_ranks ? accumulation() / trial_ranks : accumulation();
    for (const bool with_ranks : {false, true}) {
      for (const bool with_passes : {false, true}) {
        if ((with_passes && !uses("accumulation")) ||
            rows != unsplit.rows * (with_ranks ? trial_ranks : 1) * (with_passes ? passes : 1))
          continue;
        habits_.grows_with_ranks = with_ranks || (with_passes && habits_.accumulation_over_ranks);
        habits_.grows_with_accumulation = with_passes;
      }
    }
    if (!habits_.grows_with_ranks) {
      say("It is given no batch size, and a step has as many rows on two ranks as on one.");
    } else if (habits_.grows_with_accumulation) {
      say("Each rank's batch has a fixed size, so 2 ranks × 1 micro-batch are compared with 1 rank × 2.");
    } else {
      say("Each rank's batch has a fixed size, so the ranks are given shares of the rows that one device trains on "
          "together.");
    }
  }

  std::vector<std::string> words_;
  CommandOptions options_;
  OutputFolder out_;
  Trainings trainings_;
  Habits habits_;
  Device device_ = Device::automatic;
  bool has_suggested_ = false;
  bool has_one_rank_ = false;
};

}  // namespace

Discovery discover(const std::vector<std::string>& command, const CommandOptions& options,
                   const RunnerOptions& runner) {
  // Other nodes do not see a temporary folder.
  if (options.launcher == "srun" || options.question() == Question::alone) return {};
  const auto folder = temporary_folder();
  RunnerOptions listing = runner;
  write_file(listing.reads = *folder / "reads", "");
  const auto shared = shared_runner(listing);
  Discovery found = Trials(command, options, listing, *folder).learn();
  found.folder = folder;
  found.runner = shared;
  return found;
}

}  // namespace gradgate
