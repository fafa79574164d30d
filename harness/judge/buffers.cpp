#include "judge/buffers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "common/text.hpp"
#include "judge/calibration.hpp"
#include "judge/defaults.hpp"
#include "judge/tensor_math.hpp"
#include "judge/tensor_tally.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

/// Why a buffer that moves is not held against the reference's.
enum class Excuse : std::uint8_t {
  batch_norm,
  broadcast,
  per_pass,
  resized,
  one_sided,
  starts_apart,
  split,
  unrepeatable,
  reordered
};

constexpr std::array<std::string_view, 9> excuse_words{
    "",  // Too common to be worth a word.
    "which each rank computes from its own rows and DDP overwrites with the first rank's",
    "which every micro-batch moves",
    "whose shape follows the input or the layout",
    "which has no certain counterpart in the other run",
    "whose first values differ",
    "which the ranks that share a model may have split between them",
    "which differs between two runs of the reference",
    "which has the reference's norm, as a queue of the same rows in another order has"};

std::set<std::string> listed_buffers(const Evidence& evidence, const char* fact, bool in_candidate) {
  std::set<std::string> names;
  for (const RankTrace& rank : (in_candidate ? *evidence.candidate : evidence.reference()).trace.ranks) {
    for (const Json& name : rank.facts.value(fact, Json::array())) {
      if (name.is_string()) names.insert(name.get<std::string>());
    }
  }
  return names;
}

/// For each buffer that moves, the first step at which that was seen.
std::map<std::string, std::int64_t> first_moves(const Trace& trace) {
  std::map<std::string, std::int64_t> moves;
  for (const auto& [number, step] : trace.steps) {
    for (const auto& [name, tensor] : step.buffers) {
      if (number > 0) moves.try_emplace(name, number);
    }
  }
  return moves;
}

std::size_t micro_batches_of(const Trace& trace) {
  std::size_t most = 0;
  for (const auto& [number, step] : trace.ranks.front().steps) most = std::max(most, step.passes.size());
  return most;
}

class BufferJudge {
 public:
  BufferJudge(const Evidence& evidence, const Criteria& criteria, Judgement& judgement)
      : reference_(evidence.reference().trace),
        candidate_(evidence.candidate->trace),
        chosen_(criteria.threshold(metric::buffers)),
        calibration_(evidence.calibration),
        splits_model_(criteria.data_parallel > 0 && criteria.data_parallel < criteria.world_size),
        judgement_(judgement),
        our_moves_(first_moves(reference_)),
        their_moves_(first_moves(candidate_)),
        averages_(candidate_.fact("averages")),
        batch_norm_(listed_buffers(evidence, "batch_norm_buffers", true)),
        broadcast_(listed_buffers(evidence, "broadcast_buffers", true)),
        per_pass_(listed_buffers(evidence, "per_pass_buffers", false)),
        resized_(listed_buffers(evidence, "resized_buffers", true)) {
    resized_.merge(listed_buffers(evidence, "resized_buffers", false));
    per_pass_.merge(listed_buffers(evidence, "per_pass_buffers", true));
    for (const auto* moves : {&our_moves_, &their_moves_}) {
      for (const auto& [name, step] : *moves) moving_.insert(name);
    }
    const Json our_averages = reference_.fact("averages");
    has_other_averages_ = std::ranges::any_of(
        moving_, [&](const std::string& name) { return is_average(name) != our_averages.contains(name); });
    moving_.insert(resized_.begin(), resized_.end());  // They have no records once their shape has changed.
  }

  void compare(const std::vector<std::int64_t>& steps) {
    if (moving_.empty()) return;
    measure_weights(steps.back());
    std::map<std::string, Excuse> excused;
    for (const auto& name : moving_) {
      if (const auto excuse = excuse_for(name)) excused[name] = *excuse;
    }
    const auto source = calibration_ != nullptr ? ThresholdSource::calibrated : ThresholdSource::defaults;
    TensorTally tally(metric::buffers, chosen_.kind == Threshold::Kind::fixed ? ThresholdSource::user : source,
                      steps.size());
    bool compared = false;
    for (const auto step : steps) compared = compare_step(step, excused, tally) || compared;
    if (compared) tally.finish(judgement_);
    report(excused);
  }

  /// A buffer that was not held against the reference's may still be why the gradients differ.
  void warn_of_causes() {
    if (judgement_.agrees_through(metric::gradients, 1) || !judgement_.metrics.contains(metric::gradients)) return;
    for (const auto& [name, tensor] : step_of(candidate_, 0).buffers) {
      if (!tensor.differing_ranks || !tensor.whole || broadcast_.contains(name) || is_average(name)) continue;
      judgement_.warnings.push_back(fmt::format("ranks {} and {} start with different values of the buffer `{}`",
                                                tensor.differing_ranks->first, tensor.differing_ranks->second, name));
      return;
    }
  }

 private:
  [[nodiscard]] bool is_average(const std::string& name) const { return averages_.contains(name); }

  [[nodiscard]] std::string original_of(const std::string& name) const {
    return is_average(name) && averages_[name].is_string() ? averages_[name].get<std::string>() : name;
  }

  /// What is made from the weights can be no nearer to the reference's than they have been so far.
  void measure_weights(std::int64_t last) {
    for (const auto& [number, step] : reference_.steps) {
      if (number > last) break;
      const Tensors& theirs = step_of(candidate_, number).parameters;
      std::map<std::string, double>& apart = weights_apart_[number];
      if (const auto before = weights_apart_.find(number - 1); before != weights_apart_.end()) apart = before->second;
      for (const auto& [name, tensor] : step.parameters)
        apart[name] = std::max(apart[name], tensor.sketch.minus(tensor_of(theirs, name).sketch).norm());
      apart[all_weights] = std::max(apart[all_weights], global_distance(step.parameters, theirs));
    }
  }

  /// What round-off explains in a buffer; absolute.
  [[nodiscard]] double noise(const std::string& name, const Tensor& tensor, Precision dtype, std::int64_t step) const {
    const auto& apart = std::prev(weights_apart_.upper_bound(step))->second;
    const double storage = 4 * least_drift(dtype) * tensor.norm * std::sqrt(static_cast<double>(step + 1));
    if (const auto own = apart.find(original_of(name)); is_average(name) && own != apart.end() && !own->first.empty())
      return storage + 2 * own->second;
    double tolerance = default_threshold(metric::buffers, judgement_.precision);
    for (const auto& [number, allowed] : judgement_.gradient_tolerance) {
      if (number <= step) tolerance = std::max(tolerance, allowed);
    }
    const double share = tensor.norm / std::max(global_norm(step_of(reference_, 0).parameters), 1e-30);
    return storage + (tolerance * tensor.norm) + (4 * apart.at(all_weights) * std::max(1.0, share)) +
           (drift_factor(judgement_.precision) * drift(name, step));
  }

  [[nodiscard]] double drift(const std::string& name, std::int64_t step) const {
    return calibration_ == nullptr || is_average(name) ? 0 : drift_of(calibration_->buffers, name).until(step);
  }

  [[nodiscard]] bool is_unrepeatable(const std::string& name) const {
    const Tensor* ours = value_of(reference_, our_moves_, name, reference_.last_step());
    return ours != nullptr && drift(name, reference_.last_step()) > 0.1 * ours->norm;
  }

  /// A difference that is no mere reordering would move the norm too.
  [[nodiscard]] bool is_reordered(const std::string& name) const {
    bool differs = false;
    for (auto step = std::int64_t{1}; step <= weights_apart_.rbegin()->first && !is_average(name); ++step) {
      const Tensor* ours = value_of(reference_, our_moves_, name, step);
      const Tensor* theirs = value_of(candidate_, their_moves_, name, step);
      if (ours == nullptr || theirs == nullptr) continue;
      const double allowed = noise(name, *ours, std::max(ours->dtype, theirs->dtype), step);
      if (std::abs(ours->norm - theirs->norm) > allowed) return false;
      differs = differs || ours->sketch.minus(theirs->sketch).norm() > std::max(0.1 * ours->norm, 10 * allowed);
    }
    return differs;
  }

  /// A rank may change its model after the training, as by loading the best checkpoint, so the last step is no proof.
  [[nodiscard]] bool ranks_part(const std::string& name) const {
    const auto last = candidate_.last_step();
    return std::ranges::any_of(candidate_.steps, [&](const auto& entry) {
      return (entry.first < last || last == 1) && tensor_of(entry.second.buffers, name).differing_ranks.has_value();
    });
  }

  [[nodiscard]] std::optional<Excuse> excuse_for(const std::string& name) const {
    const auto among = [&](const std::set<std::string>& names) {
      return names.contains(name) || names.contains(original_of(name));
    };
    const Tensor& ours = tensor_of(step_of(reference_, 0).buffers, name);
    const Tensor& theirs = tensor_of(step_of(candidate_, 0).buffers, name);
    if (among(batch_norm_)) return Excuse::batch_norm;
    if (among(resized_) || !ours.whole || !theirs.whole) return Excuse::resized;
    if (among(broadcast_) && ranks_part(name)) return Excuse::broadcast;
    if (theirs.differing_ranks) return Excuse::starts_apart;
    if (splits_model_ && ranks_part(name)) return Excuse::split;
    if (ours.elements == 0 || theirs.elements == 0 || (is_average(name) && has_other_averages_))
      return Excuse::one_sided;
    if (ours.elements != theirs.elements) return Excuse::resized;
    // An average may be made in mid-training, from weights that round-off has moved.
    const auto made = is_average(name) ? std::prev(weights_apart_.end())->first : 0;
    if (ours.sketch.minus(theirs.sketch).norm() > noise(name, ours, std::max(ours.dtype, theirs.dtype), made))
      return Excuse::starts_apart;
    if (among(per_pass_) && micro_batches_of(candidate_) != micro_batches_of(reference_)) return Excuse::per_pass;
    if (is_unrepeatable(name)) return Excuse::unrepeatable;
    return is_reordered(name) ? std::optional(Excuse::reordered) : std::nullopt;
  }

  /// Null where the run has no record. One that never moves has its first value throughout.
  [[nodiscard]] static const Tensor* value_of(const Trace& trace, const std::map<std::string, std::int64_t>& moves,
                                              const std::string& name, std::int64_t step) {
    const Tensors& buffers = step_of(trace, moves.contains(name) ? step : 0).buffers;
    const auto found = buffers.find(name);
    return found == buffers.end() || !found->second.whole ? nullptr : &found->second;
  }

  bool compare_step(std::int64_t step, const std::map<std::string, Excuse>& excused, TensorTally& tally) const {
    std::vector<TensorError> errors;
    double our_squares = 0;
    double their_squares = 0;
    for (const auto& name : moving_) {
      const auto excuse = excused.find(name);
      const bool only_ranks = excuse != excused.end();
      if (only_ranks && excuse->second != Excuse::per_pass && excuse->second != Excuse::reordered) continue;
      const Tensor* ours = value_of(reference_, our_moves_, name, step);
      const Tensor* theirs = value_of(candidate_, their_moves_, name, step);
      if (ours == nullptr || theirs == nullptr || !std::isfinite(ours->norm)) continue;
      if (theirs->differing_ranks && !ranks_part(name)) continue;
      if (only_ranks && !theirs->replicated) continue;

      const Tensor& initial = tensor_of(step_of(reference_, 0).buffers, name);
      const Sketch first = std::isfinite(initial.norm) ? initial.sketch : Sketch{};  // A minimum starts at infinity.
      const double moved = ours->sketch.minus(first).norm();
      our_squares += moved * moved;
      their_squares += std::pow(theirs->sketch.minus(first).norm(), 2);
      const double scale = std::max(moved > 0 ? moved : ours->norm, 1e-30);
      const double allowed = chosen_.kind == Threshold::Kind::fixed
                                 ? chosen_.value
                                 : noise(name, *ours, std::max(ours->dtype, theirs->dtype), step) / scale;
      if (theirs->differing_ranks) {
        errors.push_back({name, 1, 0});
      } else {
        errors.push_back({name, only_ranks ? 0 : ours->sketch.minus(theirs->sketch).norm() / scale, allowed});
      }
    }
    const bool any = !errors.empty();
    tally.add(step, std::sqrt(our_squares), std::sqrt(their_squares), std::move(errors));
    return any;
  }

  void report(const std::map<std::string, Excuse>& excused) {
    std::map<Excuse, std::vector<std::string>> by_excuse;
    for (const auto& [name, excuse] : excused) {
      if (excuse != Excuse::batch_norm) by_excuse[excuse].push_back(name);
    }
    const auto gradients = judgement_.metrics.find(metric::gradients);
    const bool parts_later = gradients != judgement_.metrics.end() && gradients->second.first_bad_step > 1;
    for (const auto& [excuse, names] : by_excuse) {
      const std::string words = fmt::format("the buffer `{}`{}, {}", names.front(),
                                            names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "",
                                            excuse_words[static_cast<std::size_t>(excuse)]);
      judgement_.coverage.left_out.push_back(words);
      if (parts_later && (excuse == Excuse::broadcast || excuse == Excuse::per_pass))
        judgement_.warnings.push_back(fmt::format("the gradients would differ if the forward pass read {}", words));
    }
  }

  static constexpr const char* all_weights = "";

  const Trace& reference_;
  const Trace& candidate_;
  Threshold chosen_;
  const Calibration* calibration_;
  bool splits_model_;
  bool has_other_averages_ = false;  ///< They are numbered, so one more in a run may shift the others.
  Judgement& judgement_;
  std::map<std::string, std::int64_t> our_moves_;
  std::map<std::string, std::int64_t> their_moves_;
  Json averages_;
  std::set<std::string> batch_norm_;
  std::set<std::string> broadcast_;
  std::set<std::string> per_pass_;
  std::set<std::string> resized_;
  std::set<std::string> moving_;
  std::map<std::int64_t, std::map<std::string, double>> weights_apart_;  ///< By step and name: the most so far.
};

}  // namespace

void judge_buffers(const Evidence& evidence, const Criteria& criteria, const std::vector<std::int64_t>& steps,
                   Judgement& judgement) {
  if (criteria.is_off(metric::buffers) || !evidence.reference().trace.steps.contains(0)) return;
  BufferJudge buffers(evidence, criteria, judgement);
  buffers.compare(steps);
  buffers.warn_of_causes();
}

void check_step_count(const Evidence& evidence, Judgement& judgement) {
  const Json ours = evidence.reference().trace.fact("miscount");
  const Json theirs = evidence.candidate->trace.fact("miscount");
  const Json& found = theirs.is_object() ? theirs : ours;
  if (!found.is_object()) return;
  const char* where = !ours.is_object() ? "the candidate" : theirs.is_object() ? "both runs" : "the reference";
  const auto count = found.value("count", std::int64_t{0});
  const auto updates = found.value("updates", std::int64_t{0});
  judgement.warnings.push_back(fmt::format(
      "in {}, {}'s own step count is {} after {}, which changes its bias correction. {}", where,
      found.value("optimizer", "the optimizer"), count, counted(updates, "update"),
      count > updates ? "Look for a step that only sets up its state, as get_optimizer_state_dict makes before the "
                        "first update"
                      : "Look for what resets or reloads its state"));
}

}  // namespace gradgate
