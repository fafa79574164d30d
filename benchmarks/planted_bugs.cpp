// Gates bugs planted in a Python training, and healthy layouts of it.
// ./dev bench planted_bugs [HEALTHY [SEED [FOLDER]]]

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <random>
#include <set>

#include "support/sandbox.hpp"

namespace gradgate::bench {
namespace {

/// Bugs, and what they need of a cell to act at all. Everything else about their cells is drawn at random.
struct Family {
  const char* name;
  std::vector<const char*> bugs;
  Json needs = Json::object();
};

std::vector<Family> families() {
  const Json ragged{{"model", {"transformer", "lstm"}}};
  const Json by_hand{{"wrapper", {"by_hand"}}};
  return {
      {"dividing the loss",
       {"global_count_then_mean", "not_divided_by_accumulation", "divided_twice", "logged_loss_summed",
        "smoothing_on_one_rank"}},
      {"dividing the loss",
       {"mean_of_means", "rank_local_token_count", "padding_counted", "count_of_first_micro_batch",
        "ignored_labels_trained"},
       ragged},
      {"dividing the loss", {"count_off_by_one", "penalty_not_divided"}, {{"precision", {"fp32"}}}},
      {"accumulating",
       {"zero_grad_every_micro_batch", "evaluation_clears_gradients", "last_micro_batch_lost",
        "steps_every_micro_batch", "gradients_never_cleared", "labels_of_other_micro_batch",
        "centred_over_micro_batch"}},
      {"reducing", {"inverted_no_sync", "wrapper_bypassed"}, {{"wrapper", {"ddp", "zero"}}}},
      {"reducing",
       {"bias_not_reduced", "rank_zero_broadcast", "reduced_by_max", "one_tensor_averaged_twice", "summed_not_averaged",
        "shard_tail_dropped", "seed_by_rank_no_broadcast"},
       by_hand},
      {"clipping", {"clip_before_reduction", "clip_on_rank_zero"}, by_hand},
      {"clipping", {"clip_by_shard_norm"}, {{"wrapper", {"fsdp2"}}}},
      {"clipping", {"clip_skipped", "clip_limit_times_ranks"}, {{"optimizer", {"sgd"}}}},
      {"updating",
       {"rate_times_ranks", "schedule_per_micro_batch", "schedule_per_rank", "update_skipped_once",
        "tensor_not_in_optimizer"}},
      {"updating", {"layer_frozen_after_wrap", "detached_body"}, {{"wrapper", {"ddp", "by_hand", "zero"}}}},
      {"updating", {"momentum_lost", "weight_decay_lost"}, {{"optimizer", {"sgd"}}}},
      {"updating",
       {"other_betas", "other_epsilon", "optimizer_state_reset"},
       {{"optimizer", {"adamw"}}, {"wrapper", {"ddp", "by_hand", "fsdp2"}}}},
      {"precision and mode",
       {"reduced_in_bf16", "autocast_left_on", "weights_rounded_to_bf16"},
       {{"precision", {"fp32"}}, {"wrapper", {"by_hand"}}}},
      {"precision and mode", {"left_in_eval_mode"}, {{"habits", {"casual"}}}},
      {"data",
       {"every_rank_reads_shard_zero", "global_batch_on_each_rank", "epoch_not_set", "micro_batch_reused",
        "ranks_shuffle_apart", "last_batch_dropped"}},
  };
}

Json draw_cell(std::mt19937& random, const Json& needs) {
  Json choices{{"model", {"transformer", "conv", "lstm", "mlp"}},
               {"optimizer", {"sgd", "adamw", "adagrad"}},
               {"wrapper", {"ddp", "by_hand", "fsdp2", "zero"}},
               {"precision", {"fp32", "fp32", "bf16"}},
               {"habits", {"careful", "casual"}},
               {"world_size", {1, 2, 2, 3}},
               {"accumulation", {1, 2, 4}},
               {"bug", {"none"}}};
  choices.update(needs);
  Json cell;
  for (const auto& [name, values] : choices.items()) cell[name] = values[random() % values.size()];
  return cell;
}

/// The report's cells. There is no `expect`, so a verdict is the judge's alone.
Json gate_planted(const fs::path& folder, const std::string& name, const Json& cells) {
  const Json scenario{{"name", name},
                      {"subject",
                       {{"command",
                         "python train.py --batch {micro_batch} --accum {accumulation} --model {model} --optimizer "
                         "{optimizer} --wrapper {wrapper} --precision {precision} --habits {habits} --bug {bug}"},
                        {"cwd", testing::source_path("benchmarks/planted").string()},
                        {"steps", 6}}},
                      {"params", {{"global_batch", 24}}},
                      {"reference", {{"params", {{"bug", "none"}, {"wrapper", "ddp"}}}}},
                      {"include", cells}};
  const testing::Sandbox sandbox;
  const fs::path base = (folder.empty() ? sandbox.path() : folder) / name;
  fs::create_directories(base.parent_path());
  write_file(base.string() + ".json", dump_json(scenario, 1));
  fmt::print(stderr, "running {} {} cells\n", cells.size(), name);
  const auto run = sandbox.run({"gradgate", "run", base.string() + ".json", "--out", base});
  if (run.status != 0 && run.status != 1 && run.status != 3) throw std::runtime_error(run.output);
  return Json::parse(read_file(base / "report.json"))["cells"];
}

void print_exceptions(const Json& cells, bool healthy) {
  for (const Json& cell : cells) {
    const std::string verdict = cell["verdict"];
    if (healthy ? verdict == "pass" : verdict != "pass" && verdict != "inconclusive") continue;
    fmt::print("- {}: {}: {}\n", verdict, cell["id"].get<std::string>(), cell["explanation"].get<std::string>());
    for (const Json& warning : cell["warnings"]) fmt::print("  - warning: {}\n", warning.get<std::string>());
  }
}

/// Failed, inconclusive, passed with a warning, or passed.
std::size_t column_of(const Json& cell) {
  if (cell["verdict"] == "pass") return cell["warnings"].empty() ? 3 : 2;
  return cell["verdict"] == "inconclusive" ? 1 : 0;
}

int run(const std::vector<std::string>& args) {
  const std::size_t count = args.empty() ? 300 : std::stoul(args[0]);
  std::mt19937 random(args.size() > 1 ? std::stoul(args[1]) : 1);
  const fs::path folder = args.size() > 2 ? fs::absolute(args[2]) : fs::path();

  Json planted = Json::array();
  std::map<std::string, std::string> family_of;
  for (const auto& [family, bugs, needs] : families()) {
    for (const char* bug : bugs) {
      planted.push_back(draw_cell(random, needs));
      planted.back().update({{"bug", bug}, {"world_size", 2}, {"accumulation", 2}});
      family_of[bug] = family;
    }
  }
  std::set<Json> healthy;
  while (healthy.size() < count) {
    const Json cell = draw_cell(random, Json::object());
    if (cell["world_size"] > 1 || cell["accumulation"] > 1) healthy.insert(cell);
  }

  const Json sound = count == 0 ? Json::array() : gate_planted(folder, "healthy", healthy);
  const Json faulty = gate_planted(folder, "planted", planted);
  std::map<std::string, std::array<int, 4>> rows;
  int wrong = 0;
  for (const Json* cells : {&faulty, &sound}) {
    for (const Json& cell : *cells) {
      const Json& params = cell["params"];
      const std::size_t column = column_of(cell);
      ++rows[cells == &faulty ? "bugs in " + family_of[params["bug"]]
                              : "healthy, in " + params["precision"].get<std::string>()]
            .at(column);
      wrong += column == (cells == &faulty ? 3U : 0U) ? 1 : 0;
    }
  }
  fmt::print("| cells | failed | inconclusive | passed with a warning | passed |\n|---|---|---|---|---|\n");
  for (const auto& [name, counts] : rows) fmt::print("| {} | {} |\n", name, fmt::join(counts, " | "));
  print_exceptions(faulty, false);
  print_exceptions(sound, true);
  return wrong == 0 ? 0 : 1;
}

}  // namespace
}  // namespace gradgate::bench

int main(int argc, char** argv) {
  try {
    return gradgate::bench::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    fmt::print(stderr, "planted_bugs: {}\n", error.what());
    return 2;
  }
}
