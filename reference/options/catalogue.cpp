#include "builtin.hpp"

namespace gradgate::builtin {
namespace {

/// An example is a small cell whose sizes differ, so that a ratio names its cause, with `changes` made to it.
Fault entry(const char* name, const char* mechanism, const char* needs, const char* shows_as, const char* reported_in,
            const char* changes = "{}") {
  Json example{{"world_size", 2}, {"accumulation", 3}, {"global_batch", 24}, {"steps", 4}, {"fault", name}};
  example.update(Json::parse(changes));
  return {name, mechanism, needs, shows_as, reported_in, std::move(example)};
}

}  // namespace

const std::vector<Fault>& faults() {
  static const std::vector<Fault> catalogue{
      entry("mean_of_means", "every micro-batch is averaged over its own tokens, so short ones weigh too much",
            "accumulation > 1", "gradients differ, the loss barely", "transformers#34191"),
      entry("rank_local_token_count", "every rank averages over its own tokens, not over those of all ranks",
            "data_parallel > 1", "gradients differ, the loss barely", "transformers#34242"),
      entry("custom_loss_not_rescaled",
            "a user's loss, already divided by the global token count, is averaged over ranks as well",
            "data_parallel > 1, loss custom", "loss and gradients × 1/data_parallel", "transformers#35743",
            R"({"loss": "custom"})"),
      entry("eval_loss_rescaled",
            "the factor that undoes the averaging over ranks in training is applied in evaluation too",
            "data_parallel > 1", "eval_loss × data_parallel", "transformers#35078", R"({"eval_every": 2})"),
      entry("divide_after_backward", "the loss is divided by the accumulation steps only after backward has run",
            "accumulation > 1", "gradients × accumulation, the loss right", "transformers#35207"),
      entry("divide_twice", "the loop and the engine under it both divide by the accumulation steps",
            "accumulation > 1", "gradients × 1/accumulation", "transformers#35808"),
      entry("accumulate_twice", "the loop and its wrapper both skip updates, and never agree on one",
            "accumulation > 1", "parameters never change", "llm-on-ray#88, in review"),
      entry("short_window_full_divisor",
            "an epoch's last window has fewer micro-batches, but is divided by the full count",
            "accumulation > 1, a short last batch", "one step scaled", "transformers#39659", R"({"dataset_size": 56})"),
      entry("inverted_no_sync", "gradients are reduced on every micro-batch but the last",
            "data_parallel > 1, zero < 2", "replicas differ", "transformers#34645"),
      entry("zero_grad_mid_window", "an evaluation between two micro-batches clears the gradients so far",
            "accumulation > 1, evaluation", "one step's gradients differ", "pytorch-lightning#18710",
            R"({"eval_every": 3, "unlabeled_step": 0})"),
      entry("schedule_per_micro_batch", "the schedule moves on with every micro-batch, not with every update",
            "accumulation > 1", "learning_rate differs", "accelerate#999"),
      entry("shard_local_grad_norm", "every rank clips by the norm of its own shard", "data_parallel > 1, zero > 0",
            "grad_norm too low", "llm.c#524", R"({"zero": 2})"),
      entry("replicated_norm_summed", "ranks that hold the same gradients add up their squared norms",
            "data_parallel > 1, zero 0", "grad_norm × √data_parallel", "pytorch#88955"),
      entry("tp_rank0_grad_norm", "the norm counts only the first tensor rank's part of each sharded gradient",
            "tensor_parallel > 1", "grad_norm too low", "DeepSpeed#5411; a symptom in optimum-neuron#774",
            R"({"tensor_parallel": 2})"),
      entry("tp_ignore_index", "the vocabulary-parallel cross entropy does not leave out ignored labels",
            "tensor_parallel > 1", "loss and gradients differ", "optimum-neuron#774",
            R"({"tensor_parallel": 2, "model": "masked"})"),
      entry("tp_empty_shard_nan", "a tensor rank averages over the targets in its part of the vocabulary, and has none",
            "tensor_parallel > 1, few labels", "NaN", "modelled on a symptom in optimum-neuron#774",
            R"({"tensor_parallel": 2, "model": "masked", "global_batch": 6})"),
      entry("slow_teardown", "one rank stays on long after the last step", "world_size > 1", "a hang at exit",
            "modelled on a symptom in optimum-neuron#774"),
      entry("clip_on_tp_rank0", "only the first tensor rank clips the parameters that all of them hold",
            "tensor_parallel > 1, clipping", "replicas of the layer norms differ", "DeepSpeed#1801",
            R"({"tensor_parallel": 2})"),
      entry("sp_norm_not_reduced", "layer norms see a part of the sequence each, and their gradients are not summed",
            "sequence_parallel", "the layer norms' gradients differ", "Megatron-LM#1446",
            R"({"tensor_parallel": 2, "sequence_parallel": true})"),
      entry("tied_embedding_not_reduced",
            "the first and the last stage keep their gradients of the tied embedding apart", "pipeline_parallel > 1",
            "the embedding's gradient differs", "Megatron-LM#844", R"({"pipeline_parallel": 2})"),
      entry("stage_local_grad_norm", "every pipeline stage clips by the norm of its own layers",
            "pipeline_parallel > 1", "grad_norm too low", "torchtitan#649", R"({"pipeline_parallel": 2})"),
      entry("shard_tail_dropped", "the optimizer's shard size is rounded down, which leaves a remainder to no rank",
            "zero > 0, sizes that data_parallel does not divide", "the last elements never change",
            "modelled on DeepSpeed#1380", R"({"world_size": 3, "accumulation": 2, "zero": 1})"),
      entry("pad_row_trained", "once the embedding is sharded, its pad row is no longer kept frozen", "zero 3",
            "the embedding's gradient differs", "modelled on axolotl#2059", R"({"zero": 3, "lora": true})"),
      entry("no_master_weights", "the weights themselves are rounded to the compute type after every update",
            "precision bf16 or fp16", "small updates are lost", "llm-on-ray#88",
            R"({"precision": "bf16", "learning_rate": 0.0001})"),
      entry("overflow_not_shared", "every rank decides from its own shard whether to skip the update",
            "precision fp16, and a loss_scale at which only some shards overflow", "a hang, or replicas differ",
            "ColossalAI#1175",
            // The embedding overflows on the outer stages. The middle one has only the adapters' small gradients.
            R"({"precision": "fp16", "loss_scale": 1048576, "lora": true, "layers": 3,
                "world_size": 3, "pipeline_parallel": 3, "accumulation": 2})"),
      entry("ranks_shuffle_apart", "every rank shuffles the data with a seed of its own", "data_parallel > 1",
            "samples repeated and missed", "accelerate#2694"),
      entry("epoch_not_advanced", "the sharded sampler is never told the epoch, and repeats the first one's order",
            "data_parallel > 1, two epochs", "samples differ from the second epoch", "pytorch-lightning#21456",
            R"({"dataset_size": 48})"),
      entry("resume_replays_batches", "the data position is saved data_parallel − 1 batches too early",
            "data_parallel > 1, resume_at", "samples differ after the resume", "accelerate#3952",
            R"({"resume_at": 2})"),
      entry("tokens_seen_ragged_gather", "ranks gather their inputs to count tokens, though the shapes differ",
            "data_parallel > 1, padding dynamic", "a mismatched collective", "transformers#28791"),
      entry("tokens_seen_on_host", "the token count is still on the CPU when it is gathered", "device cuda",
            "a crash that names the tensor's device", "transformers#31974", R"({"device": "cuda", "backend": "nccl"})"),
      entry("tokens_seen_counts_padding", "the token counter counts padding too", "rows of unequal length",
            "tokens_seen too high", "transformers#29889"),
      entry("rank0_only_collective", "rank 0 enters a collective in code that the other ranks do not run",
            "world_size > 1", "a hang that names the rank and the call", "pytorch-lightning#19045"),
  };
  return catalogue;
}

}  // namespace gradgate::builtin
