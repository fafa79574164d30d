#include "checkpoint.hpp"

#include <ATen/ATen.h>
#include <torch/csrc/jit/serialization/pickle.h>

#include "common/files.hpp"

namespace gradgate::builtin {
namespace {

constexpr int64_t checkpoint_version = 1;

fs::path rank_file(const fs::path& folder, int64_t rank) { return folder / c10::str("rank-", rank, ".pt"); }

Tensor counters_of(const Progress& p) {
  return at::tensor(
      {p.steps, p.updates, p.schedule_ticks, p.tokens_seen, p.position.epoch, p.position.row, p.loss_scale.good_steps});
}

Progress progress_of(const Tensor& counters, const Tensor& loss_scale) {
  const auto c = counters.accessor<int64_t, 1>();
  return {c[0], c[1], c[2], c[3], {c[4], c[5]}, {loss_scale.item<double>(), c[6]}};
}

}  // namespace

void save_checkpoint(const fs::path& folder, int rank, const Stage& stage, const Progress& progress) {
  c10::Dict<std::string, Tensor> file;
  file.insert("version", at::tensor(checkpoint_version));
  file.insert("counters", counters_of(progress));
  file.insert("loss_scale", at::tensor(progress.loss_scale.value, at::kDouble));
  for (const Bucket& bucket : stage.buckets()) {
    for (const Slice& slice : bucket.slices()) {
      const ParameterSpec& spec = *slice.spec;
      std::vector<Tensor> rows{slice.of(bucket.master)};
      for (const Tensor& moment : bucket.moments) rows.push_back(slice.of(moment));
      file.insert(spec.name, at::stack(rows).cpu());
      // With each element's place in its parameter, a reader need not know the layout that wrote it.
      file.insert(spec.name + ".places",
                  slice.cut_from(at::arange(c10::multiply_integers(spec.shape)).view(spec.shape)).clone());
    }
  }
  const std::vector<char> bytes = torch::jit::pickle_save(file);
  fs::create_directories(folder);
  write_file(rank_file(folder, rank), {bytes.data(), bytes.size()});
}

Snapshot load_checkpoint(const fs::path& folder, int64_t ranks, const std::vector<ParameterSpec>& specs,
                         const Options& options) {
  const int moments = ShardOptimizer::moment_count(options);
  Weights stacked;  // Of each parameter, its flat weights and under them its moments.
  Weights found;
  for (const ParameterSpec& spec : specs) {
    const int64_t elements = c10::multiply_integers(spec.shape);
    stacked[spec.name] = at::zeros({spec.trainable ? 1 + moments : 1, elements}, master_type(options));
    found[spec.name] = at::zeros({elements}, at::kBool);
  }

  Snapshot snapshot{.moments = std::vector<Weights>(moments)};
  for (int64_t rank = 0; rank < ranks; ++rank) {
    const std::string bytes = read_file(rank_file(folder, rank), std::numeric_limits<std::size_t>::max());
    const auto file = torch::jit::pickle_load({bytes.begin(), bytes.end()}).toGenericDict();
    const auto entry = [&](const std::string& name) { return file.at(name).toTensor(); };
    TORCH_CHECK(entry("version").item<int64_t>() == checkpoint_version, "another version of gradgate wrote ", folder);
    if (rank == 0) snapshot.progress = progress_of(entry("counters"), entry("loss_scale"));
    for (auto& [name, whole] : stacked) {
      if (!file.contains(name)) continue;
      whole.index_copy_(1, entry(name + ".places"), entry(name).to(whole.scalar_type()));
      found[name].index_fill_(0, entry(name + ".places"), true);
    }
  }

  for (const ParameterSpec& spec : specs) {
    TORCH_CHECK(found[spec.name].all().item<bool>(), "the checkpoint in ", folder, " lacks a part of ", spec.name);
    const Tensor& whole = stacked[spec.name];
    snapshot.weights[spec.name] = whole[0].view(spec.shape);
    for (int64_t i = 1; i < whole.size(0); ++i) snapshot.moments[i - 1][spec.name] = whole[i].view(spec.shape);
  }
  return snapshot;
}

}  // namespace gradgate::builtin
