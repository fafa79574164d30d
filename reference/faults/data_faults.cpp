#include <ATen/ATen.h>

#include "registry.hpp"

namespace gradgate::builtin {
namespace {

struct RanksShuffleApart final : Sampler {
  [[nodiscard]] std::vector<int64_t> order(const Dataset& dataset, int64_t seed, int64_t epoch,
                                           const Mesh& mesh) const override {
    return dataset.shuffled(seed + mesh.data.rank(), epoch);
  }
};

/// Only with several data ranks is the sampler wrapped in another, which does not pass the epoch on.
struct EpochNotAdvanced final : Sampler {
  [[nodiscard]] std::vector<int64_t> order(const Dataset& dataset, int64_t seed, int64_t epoch,
                                           const Mesh& mesh) const override {
    return dataset.shuffled(seed, mesh.data.size() > 1 ? 0 : epoch);
  }
};

/// It makes up for batches that were fetched ahead for the other ranks, though none was.
struct ResumeReplaysBatches final : Sampler {
  [[nodiscard]] DataPosition saved_position(DataPosition position, const Options& options,
                                            const Mesh& mesh) const override {
    const int64_t micro_batch = options.global_batch / mesh.data.size() / mesh.layout.accumulation;
    position.row = std::max<int64_t>(0, position.row - (mesh.data.size() - 1) * micro_batch);
    return position;
  }
};

struct TokensSeenRaggedGather final : TokenCounter {
  [[nodiscard]] int64_t count(const std::vector<Batch>& batches, const Communicator& data) const override {
    int64_t tokens = 0;
    for (const Batch& batch : batches) tokens += data.all_gather(batch.inputs).ne(pad_token).sum().item<int64_t>();
    return tokens;
  }
};

struct TokensSeenOnHost final : TokenCounter {
  [[nodiscard]] Tensor gather(const Tensor& count, const Communicator& data) const override {
    return data.all_gather(count.cpu());
  }
};

struct TokensSeenCountsPadding final : TokenCounter {
  [[nodiscard]] Tensor tokens_in(const Batch& batch) const override {
    return at::full({}, batch.inputs.numel(), batch.inputs.options());
  }
};

}  // namespace

Injections data_faults() {
  return {
      {"ranks_shuffle_apart", replace<&Parts::sampler, RanksShuffleApart>},
      {"epoch_not_advanced", replace<&Parts::sampler, EpochNotAdvanced>},
      {"resume_replays_batches", replace<&Parts::sampler, ResumeReplaysBatches>},
      {"tokens_seen_ragged_gather", replace<&Parts::token_counter, TokensSeenRaggedGather>},
      {"tokens_seen_on_host", replace<&Parts::token_counter, TokensSeenOnHost>},
      {"tokens_seen_counts_padding", replace<&Parts::token_counter, TokensSeenCountsPadding>},
  };
}

}  // namespace gradgate::builtin
