#pragma once

#include <cstdint>
#include <string>

#include "model/vocabulary.hpp"

namespace gradgate::builtin {

/// How a training is split. None of it may change what is learnt.
struct Layout {
  std::int64_t world_size = 1;
  std::int64_t accumulation = 1;
  std::int64_t zero = 0;
  std::int64_t tensor_parallel = 1;
  std::int64_t pipeline_parallel = 1;
  bool sequence_parallel = false;
  bool checkpointing = false;
  std::string backend = "mpi";

  [[nodiscard]] std::int64_t data_parallel() const { return world_size / (tensor_parallel * pipeline_parallel); }
  bool operator==(const Layout&) const = default;
};

/// The trainer's parameters, typed. docs/reference/builtin-trainer.md describes each.
struct Options {
  Layout layout;
  std::int64_t resume_at = 0;
  std::int64_t save_world_size = 0;
  std::int64_t resume_world_size = 0;
  std::int64_t resume_zero = -1;
  std::string fault = "none";

  std::string model = "causal";
  std::int64_t layers = 2;
  std::int64_t width = 32;
  std::int64_t heads = 4;
  std::int64_t vocabulary = 61;
  double dropout = 0;
  bool lora = false;
  std::int64_t lora_rank = 4;

  std::int64_t seed = 0;
  std::string text_file;
  std::int64_t sequence_length = 16;
  std::string padding = "dynamic";
  std::int64_t global_batch = 48;
  std::int64_t dataset_size = 0;
  std::int64_t unlabeled_step = 3;
  std::int64_t eval_every = 5;
  std::int64_t eval_size = 23;

  std::int64_t steps = 10;
  std::string loss = "model";
  std::string optimizer = "adamw";
  double learning_rate = 0.003;
  double weight_decay = 0.01;
  std::string schedule = "linear";
  std::int64_t warmup_steps = 2;
  double max_grad_norm = 0.25;
  std::string precision = "fp32";
  double loss_scale = 1024;
  std::int64_t loss_scale_interval = 200;

  std::string device = "cpu";
  bool tf32 = false;
  bool deterministic = true;
  double collective_timeout = 300;

  /// The layouts up to `resume_at` and after it.
  [[nodiscard]] Layout first_layout() const;
  [[nodiscard]] Layout resumed_layout() const;

  /// One healthy device, which the oracle runs.
  [[nodiscard]] bool is_reference() const { return layout == Layout{} && resume_at == 0 && fault == "none"; }
  [[nodiscard]] bool evaluates_after(std::int64_t step) const { return eval_every > 0 && step % eval_every == 0; }
  [[nodiscard]] Precision compute_precision() const;
};

}  // namespace gradgate::builtin
