#include "oracle.hpp"

#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adamw.h>
#include <torch/optim/sgd.h>

#include <numbers>

#include "model/metrics.hpp"
#include "network/transformer.hpp"

namespace gradgate::builtin {
namespace {

Tensor mean_loss(const Options& options, const Weights& masters, const Batch& batch) {
  Weights weights;
  for (const auto& [name, master] : masters) weights[name] = master.to(compute_type(options));
  const Seams whole;
  const Transformer model(options, weights, whole);
  Tensor x = model.embed(batch);
  for (int64_t index = 0; index < options.layers; ++index) x = model.block(index, x, batch);
  const Tensor logits = model.logits(x).flatten(0, 1);
  const Tensor labels = batch.labels.flatten();

  if (options.loss == "weighted") {
    const Tensor weight = (batch.weights * batch.labels.ne(no_label)).flatten().to(logits.scalar_type());
    return (at::cross_entropy_loss(logits, labels, {}, at::Reduction::None, no_label) * weight).sum() / weight.sum();
  }
  const double smoothing = options.loss == "smoothed" ? label_smoothing : 0;
  return at::cross_entropy_loss(logits, labels, {}, at::Reduction::Mean, no_label, smoothing);
}

double learning_rate_at(const Options& options, int64_t step) {
  const auto warmup = static_cast<double>(options.warmup_steps);
  if (step <= options.warmup_steps) return options.learning_rate * static_cast<double>(step) / warmup;
  const double progress = (static_cast<double>(step - 1) - warmup) / (static_cast<double>(options.steps) - warmup);
  if (options.schedule == "linear") return options.learning_rate * (1 - progress);
  if (options.schedule == "cosine") return options.learning_rate * (1 + std::cos(std::numbers::pi * progress)) / 2;
  return options.learning_rate;
}

std::unique_ptr<torch::optim::Optimizer> make_optimizer(const Options& options, const std::vector<Tensor>& trained) {
  using namespace torch::optim;
  if (options.optimizer == "sgd") {
    return std::make_unique<SGD>(trained,
                                 SGDOptions(options.learning_rate).momentum(0.9).weight_decay(options.weight_decay));
  }
  return std::make_unique<AdamW>(trained, AdamWOptions(options.learning_rate).weight_decay(options.weight_decay));
}

void record_bytes(const Options& options, const Weights& masters, const std::vector<Tensor>& trained,
                  Recorder& recorder) {
  int64_t parameters = 0;
  int64_t gradients = 0;
  const int64_t copy = compute_type(options) == master_type(options) ? 0 : 2;
  for (const auto& [name, master] : masters) parameters += master.numel() * (master.element_size() + copy);
  for (const Tensor& master : trained) gradients += master.numel() * master.element_size();
  const int64_t moments = options.optimizer == "sgd" ? 1 : 2;
  recorder.counts("bytes", {{"parameters", parameters}, {"gradients", gradients}, {"optimizer", moments * gradients}});
}

}  // namespace

void train_on_one_device(const Options& options, const Dataset& dataset, at::Device device, Recorder& recorder) {
  const std::vector<ParameterSpec> specs = parameter_specs(options, dataset.vocabulary());
  Weights masters = initial_weights(specs, options);
  std::vector<Tensor> trained;
  for (const ParameterSpec& spec : specs) {
    Tensor& master = masters.at(spec.name);
    master = master.to(device).requires_grad_(spec.trainable);
    if (spec.trainable) trained.push_back(master);
    recorder.watch(spec.name, master);
  }
  const auto optimizer = make_optimizer(options, trained);
  record_bytes(options, masters, trained, recorder);

  const bool scales_loss = options.precision == "fp16";
  const double max_norm = options.max_grad_norm > 0 ? options.max_grad_norm : std::numeric_limits<double>::infinity();
  const int64_t steps_per_epoch = (dataset.size() + options.global_batch - 1) / options.global_batch;
  double scale = scales_loss ? options.loss_scale : 1;
  int64_t steps_since_overflow = 0;
  int64_t tokens_seen = 0;

  for (int64_t step = 1; step <= options.steps; ++step) {
    const std::vector<int64_t> order = dataset.shuffled(options.seed, (step - 1) / steps_per_epoch);
    const std::vector<Row> rows = dataset.batch(order, (step - 1) % steps_per_epoch * options.global_batch, step);
    const Batch batch = collate(rows, options, step, device);
    for (const Row& row : rows) tokens_seen += std::ssize(row.inputs);

    optimizer->zero_grad();
    const Tensor loss = mean_loss(options, masters, batch);
    (loss * scale).backward();
    masters.at(token_embedding).grad()[pad_token].zero_();
    bool overflowed = false;
    if (scales_loss) {
      for (const Tensor& master : trained) overflowed |= !master.grad().div_(scale).isfinite().all().item<bool>();
      steps_since_overflow = overflowed ? 0 : steps_since_overflow + 1;
      if (steps_since_overflow % options.loss_scale_interval == 0) scale *= overflowed ? 0.5 : 2;
    }

    const double learning_rate = learning_rate_at(options, step);
    if (!overflowed) {
      recorder.gradients();
      recorder.scalar(metric::grad_norm, torch::nn::utils::clip_grad_norm_(trained, max_norm));
      optimizer->param_groups().front().options().set_lr(learning_rate);
      optimizer->step();
    }

    recorder.samples(batch.inputs, pad_token);
    recorder.scalar(metric::loss, loss.item<double>());
    recorder.scalar(metric::learning_rate, learning_rate);
    recorder.scalar(metric::tokens_seen, static_cast<double>(tokens_seen));
    if (options.evaluates_after(step)) {
      const at::NoGradGuard no_grad;
      const Batch held_out = collate(dataset.evaluation(), options, 0, device);
      recorder.scalar(metric::eval_loss, mean_loss(options, masters, held_out).item<double>());
    }
    if (!recorder.step(overflowed)) break;
  }
}

}  // namespace gradgate::builtin
