#include "trainer.hpp"

#include <ATen/ATen.h>
#include <torch/csrc/autograd/autograd.h>

#include "model/metrics.hpp"
#include "pipeline.hpp"

namespace gradgate::builtin {
namespace {

/// A loss function as a user writes it for a framework that hands it the label count of the whole step.
Tensor users_loss(const Tensor& label_losses, double labels_in_step) { return label_losses.sum() / labels_in_step; }

using RecordTensor = void (Recorder::*)(std::string_view, const Tensor&, const Shard&);

void record_shards(Recorder& recorder, RecordTensor record, const Stage& stage, Tensor Bucket::* shard) {
  for (const Bucket& bucket : stage.buckets()) {
    if (!(bucket.*shard).defined()) continue;
    for (const Slice& slice : bucket.slices())
      (recorder.*record)(slice.spec->name, slice.of(bucket.*shard), slice.place);
  }
}

}  // namespace

Trainer::Trainer(const Training& training, const Layout& layout, const Snapshot& start)
    : options_(training.options),
      dataset_(training.dataset),
      parts_(training.parts),
      recorder_(training.transport.recorder),
      mesh_(training.transport, layout),
      stage_(options_, training.specs, start.weights, mesh_, parts_.mixed_precision->weight_type(options_)),
      progress_(start.progress) {
  for (Bucket* bucket : stage_.trained()) {
    for (int i = 0; i < ShardOptimizer::moment_count(options_); ++i) {
      const Tensor& moment = bucket->moments.emplace_back(at::zeros_like(bucket->gradient));
      if (start.moments.empty()) continue;
      for (const Slice& slice : bucket->slices())
        slice.of(moment).copy_(slice.cut_from(start.moments[i].at(slice.spec->name)));
    }
  }
  if (progress_.steps == 0) record_shards(recorder_, &Recorder::initial_parameter, stage_, &Bucket::master);
}

Trainer::Outcome Trainer::step() {
  const int64_t step = ++progress_.steps;
  const std::vector<Row> rows = parts_.sampler->next(options_, dataset_, mesh_, step, progress_.position);
  const int64_t micro_batch = options_.global_batch / mesh_.data.size() / mesh_.layout.accumulation;
  const std::vector<Batch> batches = deal(rows, micro_batch, options_, mesh_, step);

  Window window{step, std::ssize(batches), mesh_.layout.accumulation, mesh_.data.size()};
  for (const Batch& batch : batches) {
    window.rank_labels += batch.label_weight;
    if (mesh_.tensor.is_first() && mesh_.pipeline.is_first()) recorder_.samples(batch.inputs, pad_token);
  }
  window.labels = mesh_.data.sum(window.rank_labels);
  progress_.tokens_seen += parts_.token_counter->count(batches, mesh_.data);

  const double loss = mesh_.pipeline.sum(mesh_.data.sum(accumulate(batches, window))) / mesh_.data.size();
  const double learning_rate = scheduled_rate(options_, progress_.schedule_ticks);
  recorder_.scalar(metric::loss, loss);
  recorder_.scalar(metric::learning_rate, learning_rate);
  recorder_.scalar(metric::tokens_seen, static_cast<double>(progress_.tokens_seen));

  const bool updated = update(window, learning_rate);
  progress_.schedule_ticks += parts_.timing->schedule_ticks(window);
  if (options_.evaluates_after(step)) recorder_.scalar(metric::eval_loss, evaluate());
  record_shards(recorder_, &Recorder::parameter, stage_, &Bucket::master);
  const bool go_on = recorder_.step(/*skipped=*/!updated);
  if (recorder_.follows()) follow_reference();
  parts_.timing->after_step(*this, window);
  return {.skipped = !updated, .go_on = go_on};
}

void Trainer::follow_reference() {
  for (Bucket* bucket : stage_.trained()) {
    for (const Slice& slice : bucket->slices())
      recorder_.follow(slice.spec->name, slice.of(bucket->master), slice.place);
    bucket->publish();
  }
}

double Trainer::accumulate(const std::vector<Batch>& batches, const Window& window) {
  const LossScaling& scaling = *parts_.loss_scaling;
  std::vector<Stage::Tape> tapes(batches.size());
  double loss_sum = 0;

  // The last stage has no gradient to receive: its backward pass starts from the loss.
  const auto loss_gradient = [&](int64_t index) {
    const Tensor logits = tapes[index].back().second.detach().requires_grad_();
    const Tensor loss = micro_batch_loss(logits, batches[index], window);
    loss_sum += loss.item<double>();
    return torch::autograd::grad({scaling.for_backward(loss, window) * backward_scale()}, {logits}).front();
  };
  const auto backward = [&](int64_t index, const Tensor& received) {
    const Tensor output_gradient = mesh_.pipeline.is_last() ? loss_gradient(index) : received;
    Tensor input_gradient = stage_.backward(output_gradient, batches[index], std::move(tapes[index]));
    if (parts_.timing->reduces_after(index, window)) {
      for (Bucket* bucket : stage_.trained()) bucket->reduce();
    }
    parts_.timing->after_micro_batch(*this, index, window);
    return input_gradient;
  };

  clear_gradients();
  run_one_forward_one_backward(
      mesh_.pipeline, window.micro_batches,
      {.empty_activation = [&](int64_t index) { return stage_.empty_activation(batches[index]); },
       .forward = [&](int64_t index,
                      const Tensor& input) { return stage_.forward(input, batches[index], &tapes[index]); },
       .backward = backward});
  return loss_sum / scaling.divisor(window);
}

Tensor Trainer::label_losses(const Tensor& logits, const Batch& batch) const {
  const double smoothing = options_.loss == "smoothed" ? label_smoothing : 0;
  const Tensor losses =
      parts_.cross_entropy->losses(logits, batch.labels, dataset_.vocabulary(), smoothing, mesh_.tensor);
  return options_.loss == "weighted" ? losses * batch.weights.to(losses.scalar_type()) : losses;
}

Tensor Trainer::micro_batch_loss(const Tensor& logits, const Batch& batch, const Window& window) const {
  const Tensor losses = label_losses(logits, batch);
  if (options_.loss == "custom")
    return users_loss(losses, window.labels) * parts_.loss_scaling->custom_loss_factor(window);
  return losses.sum() / parts_.loss_scaling->label_count(window, batch);
}

/// In fp16, a rank's activations get the gradients that they would have on one device, so that the same scale suits
/// both.
double Trainer::backward_scale() const {
  return options_.precision == "fp16" ? progress_.loss_scale.value / mesh_.data.size() : 1;
}

bool Trainer::update(const Window& window, double learning_rate) {
  const Buckets& buckets = stage_.trained();
  parts_.gradient_sync->finish(buckets, mesh_);
  if (options_.precision == "fp16") {
    for (const Bucket* bucket : buckets) bucket->gradient.mul_(mesh_.data.size());
    const bool overflowed = parts_.mixed_precision->overflowed(buckets, mesh_);
    for (const Bucket* bucket : buckets) bucket->gradient.div_(progress_.loss_scale.value);
    progress_.loss_scale.adapt(overflowed, options_.loss_scale_interval);
    if (overflowed) return false;
  }

  record_shards(recorder_, &Recorder::gradient, stage_, &Bucket::gradient);
  const double norm = parts_.clipping->norm(buckets, mesh_);
  recorder_.scalar(metric::grad_norm, norm);
  const double factor = options_.max_grad_norm / (norm + 1e-6);
  if (options_.max_grad_norm > 0 && factor < 1) parts_.clipping->scale(buckets, mesh_, factor);

  if (parts_.timing->updates_after(window.micro_batches - 1, window)) {
    ++progress_.updates;
    for (Bucket* bucket : buckets) parts_.optimizer->update(*bucket, options_, learning_rate, progress_.updates);
  }
  return true;
}

double Trainer::evaluate() {
  const std::vector<Batch> batches =
      deal(dataset_.evaluation(), options_.global_batch / mesh_.data.size(), options_, mesh_, 0);
  double sum = 0;
  double labels = 0;
  const auto forward = [&](int64_t index, const Tensor& input) {
    Tensor output = stage_.forward(input, batches[index], /*tape=*/nullptr);
    if (mesh_.pipeline.is_last()) sum += label_losses(output, batches[index]).sum().item<double>();
    labels += batches[index].label_weight;
    return output;
  };
  run_forward_only(
      mesh_.pipeline, std::ssize(batches),
      {.empty_activation = [&](int64_t index) { return stage_.empty_activation(batches[index]); }, .forward = forward});
  sum = mesh_.pipeline.sum(mesh_.data.sum(sum));
  return parts_.loss_scaling->evaluation_loss(sum, mesh_.data.sum(labels), mesh_.data.size());
}

void Trainer::clear_gradients() const {
  for (const Bucket* bucket : stage_.trained()) bucket->clear_gradient();
}

void Trainer::save(const std::filesystem::path& folder) const {
  Progress saved = progress_;
  saved.position = parts_.sampler->saved_position(progress_.position, options_, mesh_);
  save_checkpoint(folder, mesh_.all.rank(), stage_, saved);
}

}  // namespace gradgate::builtin
