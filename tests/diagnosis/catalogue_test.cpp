#include <set>

#include "options/builtin.hpp"
#include "support/toy_gate.hpp"

namespace gradgate::testing {
namespace {

/// What each fault's explanation must say: its pattern, and words of its text.
const std::map<std::string, std::pair<std::string, std::string>> right_explanations{
    {"mean_of_means", {"weighting", "mean of micro-batch means"}},
    {"rank_local_token_count", {"weighting", "each rank's own count"}},
    {"custom_loss_not_rescaled", {"loss_and_gradients_scaled", "1/world_size ×"}},
    {"eval_loss_rescaled", {"eval_loss", "is world_size ×"}},
    {"divide_after_backward", {"gradients_scaled", "is accumulation ×"}},
    {"divide_twice", {"gradients_scaled", "1/accumulation ×"}},
    {"accumulate_twice", {"frozen", "skip optimizer steps"}},
    {"short_window_full_divisor", {"one_step", "1/accumulation ×"}},
    {"inverted_no_sync", {"replicas", "no_sync"}},
    {"zero_grad_mid_window", {"one_step", "evaluation"}},
    {"schedule_per_micro_batch", {"schedule", "accumulation × as fast"}},
    {"shard_local_grad_norm", {"grad_norm", "shards or stages"}},
    {"replicated_norm_summed", {"grad_norm", "√world_size ×"}},
    {"tp_rank0_grad_norm", {"grad_norm", "shards or stages"}},
    {"tp_ignore_index", {"weighting", "labels that should be ignored"}},
    {"tp_empty_shard_nan", {"nonfinite", "on rank"}},
    {"slow_teardown", {"slow_exit", "teardown"}},
    {"clip_on_tp_rank0", {"replicas", "clipping"}},
    {"sp_norm_not_reduced", {"some_tensors", "all norms"}},
    {"tied_embedding_not_reduced", {"some_tensors", "`tokens.weight`"}},
    {"stage_local_grad_norm", {"grad_norm", "shards or stages"}},
    {"shard_tail_dropped", {"update", "ends of its shards"}},
    {"pad_row_trained", {"some_tensors", "`tokens.weight`"}},
    {"no_master_weights", {"weights_type", "master weights"}},
    {"overflow_not_shared", {"collective_mismatch", "overflow"}},
    {"ranks_shuffle_apart", {"samples", "missed"}},
    {"epoch_not_advanced", {"samples", "epoch"}},
    {"resume_replays_batches", {"samples", "resume"}},
    {"tokens_seen_ragged_gather", {"collective_mismatch", "all_gather"}},
    {"tokens_seen_counts_padding", {"tokens_seen", "padding"}},
    {"rank0_only_collective", {"collective_mismatch", "rank 0 entered"}},
};

}  // namespace

TEST_F(ToyGate, EveryCpuFaultIsCaughtAndExplainedByItsMechanism) {
  if (!has_trainer()) GTEST_SKIP() << "the built-in trainer is not built";
  Json file{{"version", 1}, {"subject", "builtin"}, {"stall_timeout", 2}, {"exit_timeout", 2}};
  for (const auto& fault : builtin::faults()) {
    if (builtin::gpus_needed(fault.example) == 0) file["include"].push_back(fault.example);
  }
  sandbox.write("toy.yaml", dump_json(file));
  ASSERT_EQ(run(), 1) << output;

  const Json cells = report()["cells"];
  EXPECT_EQ(cells.size(), right_explanations.size());
  for (const auto& cell : cells) {
    const auto fault = cell["params"]["fault"].get<std::string>();
    const auto& [pattern, words] = right_explanations.at(fault);
    EXPECT_EQ(cell["pattern"], pattern) << fault << ": " << cell["explanation"];
    EXPECT_THAT(cell["explanation"], ::testing::HasSubstr(words)) << fault;
  }
}

}  // namespace gradgate::testing
