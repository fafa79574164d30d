#include "judge/cause/locating.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "judge/evidence/allowance.hpp"
#include "judge/evidence/tensor_math.hpp"

namespace gradgate {
namespace {

/// The rows of one port, from all ranks and micro-batches.
struct PortRows {
  struct Row {
    RowSketch sum{};
    double copies = 0;
  };

  const Activation* first = nullptr;
  std::map<std::string, Row> rows;
};

std::map<ModulePort, PortRows> ports_of(const Trace& trace) {
  std::map<ModulePort, PortRows> ports;
  for (const RankTrace& rank : trace.ranks) {
    for (const Activation& activation : rank.study.activations) {
      PortRows& port = ports[activation.port];
      if (port.first == nullptr) port.first = &activation;
      for (std::size_t at = 0; at < activation.rows.size(); ++at) {
        PortRows::Row& row = port.rows[activation.rows[at]];
        std::ranges::transform(row.sum, activation.values[at], row.sum.begin(), std::plus{});
        ++row.copies;
      }
    }
  }
  return ports;
}

/// One port in both runs, over the rows that both have.
struct PortPair {
  const Activation* at = nullptr;  ///< The reference's.
  const Activation* in_candidate = nullptr;
  std::vector<double> reference;
  std::vector<double> candidate;
  double error = 0;

  [[nodiscard]] double factor() const {
    return std::inner_product(reference.begin(), reference.end(), candidate.begin(), 0.0) /
           std::inner_product(candidate.begin(), candidate.end(), candidate.begin(), 0.0);
  }

  void measure(double scale) {
    double errors = 0;
    double squares = 0;
    for (std::size_t i = 0; i < reference.size(); ++i) {
      errors += std::pow((scale * candidate[i]) - reference[i], 2);
      squares += std::pow(reference[i], 2);
    }
    error = errors == 0 ? 0 : squares == 0 ? 1 : std::sqrt(errors / squares);
  }

  [[nodiscard]] bool is_end_of(const Activation& call, bool output) const {
    return at->port.module == call.port.module && at->port.call == call.port.call && at->port.output == output;
  }
};

/// A row that a run has twice has the same output twice, and half of its gradient each time.
PortPair pair_rows(const PortRows& reference, const PortRows& candidate) {
  PortPair pair{.at = reference.first, .in_candidate = candidate.first};
  const bool summed = pair.at->port.gradient;
  for (const auto& [name, ours] : reference.rows) {
    const auto theirs = candidate.rows.find(name);
    if (theirs == candidate.rows.end()) continue;
    for (const double value : ours.sum) pair.reference.push_back(summed ? value : value / ours.copies);
    for (const double value : theirs->second.sum)
      pair.candidate.push_back(summed ? value : value / theirs->second.copies);
  }
  return pair;
}

/// The ports of one direction, in the order in which the pass reaches them.
class Sweep {
 public:
  Sweep(const StudiedStep& study, const std::map<ModulePort, PortRows>& reference,
        const std::map<ModulePort, PortRows>& candidate, bool backward, bool may_heal = true)
      : study_(study), backward_(backward), floor_(least_error()) {
    std::vector<const PortRows*> all;
    for (const auto& [port, rows] : reference) {
      if (port.gradient == backward) all.push_back(&rows);
    }
    std::ranges::stable_sort(all, {},
                             [&](const PortRows* rows) { return backward ? -rows->first->order : rows->first->order; });
    for (const PortRows* rows : all) {
      const auto other = candidate.find(rows->first->port);
      if (other == candidate.end()) continue;
      if (PortPair pair = pair_rows(*rows, other->second); !pair.reference.empty()) pairs_.push_back(std::move(pair));
    }
    // With a pipeline, or rows that are cut into pieces, only a part of the model is compared.
    is_whole_ = !pairs_.empty() && pairs_.back().at->port.module == all.back()->first->port.module;
    const double scale = backward ? gradient_scale() : 1;
    for (PortPair& pair : pairs_) pair.measure(scale);
    if (may_heal) drop_healed();
    find_edge();
  }

  [[nodiscard]] const PortPair* edge() const { return edge_ < pairs_.size() ? &pairs_[edge_] : nullptr; }
  [[nodiscard]] double allowed() const { return allowed_; }
  [[nodiscard]] bool agrees() const { return is_whole_ && edge() == nullptr && !has_crept_; }
  [[nodiscard]] bool has_crept() const { return has_crept_; }
  [[nodiscard]] bool has_healed(const std::string& module) const { return healed_.contains(module); }

  [[nodiscard]] std::optional<double> worst(const std::string& module, bool output) const {
    std::optional<double> error;
    for (const PortPair& pair : pairs_) {
      if (pair.at->port.module == module && pair.at->port.output == output)
        error = std::max(error.value_or(0), pair.error);
    }
    return error;
  }

  /// A module may return what one of its parts made. That tensor's gradient is best named by the part.
  [[nodiscard]] const PortPair& at_its_maker(const PortPair& gradient, const Sweep& forward) const {
    const auto values_of = [&](const PortPair& pair) {
      const auto found =
          std::ranges::find(forward.pairs_, pair.at->order, [](const PortPair& other) { return other.at->order; });
      return found == forward.pairs_.end() ? std::vector<double>{} : found->reference;
    };
    const PortPair* maker = &gradient;
    for (const PortPair& pair : pairs_) {
      const bool is_earlier_output =
          gradient.at->port.output && pair.at->port.output && pair.at->order < maker->at->order;
      if (is_earlier_output && pair.reference == gradient.reference && pair.error > allowed_ &&
          values_of(pair) == values_of(gradient))
        maker = &pair;
    }
    return *maker;
  }

  /// A model may return what its first layers made beside its logits. The backward pass begins at the last of them.
  [[nodiscard]] const PortPair& first_reached(const PortPair& gradient, const Sweep& forward) const {
    const PortPair* first = &at_its_maker(gradient, forward);
    for (const PortPair& pair : pairs_) {
      if (!gradient.at->port.output || !pair.is_end_of(*gradient.at, true) || pair.error <= allowed_) continue;
      if (const PortPair& maker = at_its_maker(pair, forward); maker.at->order > first->at->order) first = &maker;
    }
    return *first;
  }

 private:
  /// A rank's gradients are yet to be divided by whatever the reduction divides by.
  [[nodiscard]] double gradient_scale() const {
    const StudiedRun& reference = study_.reference;
    const StudiedRun& candidate = study_.candidate;
    if (reference.reduction && candidate.reduction)
      return (*candidate.reduction / candidate.replicas) / (*reference.reduction / reference.replicas);
    const auto first = std::ranges::find_if(pairs_, [](const PortPair& pair) { return std::isnormal(pair.factor()); });
    return first == pairs_.end() ? 1 : first->factor();
  }

  /// A layer that is split by hand holds partial sums inside, and the call around it is right all the same.
  void drop_healed() {
    std::vector<bool> healed(pairs_.size());
    std::map<std::pair<std::string, std::int64_t>, std::size_t> entered;
    for (std::size_t end = 0; end < pairs_.size(); ++end) {
      const Activation& call = *pairs_[end].at;
      const std::size_t begin = entered.try_emplace({call.port.module, call.port.call}, end).first->second;
      if (call.port.output == backward_) continue;
      double leaving = 0;
      for (std::size_t at = begin; at < pairs_.size() && (at <= end || pairs_[at].is_end_of(call, !backward_)); ++at) {
        if (pairs_[at].is_end_of(call, !backward_)) leaving = std::max(leaving, pairs_[at].error);
      }
      for (std::size_t at = begin; at < end && leaving <= floor_; ++at) {
        if (pairs_[at].error > floor_ && leaving < tuned::healing * pairs_[at].error &&
            !pairs_[at].is_end_of(call, backward_))
          healed[at] = true;
      }
    }
    std::vector<PortPair> kept;
    for (std::size_t at = 0; at < pairs_.size(); ++at) {
      if (healed[at]) healed_.insert(pairs_[at].at->port.module);
      if (!healed[at]) kept.push_back(std::move(pairs_[at]));
    }
    pairs_ = std::move(kept);
  }

  /// An error below this is round-off, or too small to have caused what was seen.
  [[nodiscard]] double least_error() const {
    const double seen = global_distance(*study_.candidate.gradients, *study_.reference.gradients) /
                        global_norm(*study_.reference.gradients);
    if (backward_) return std::max(study_.tolerance, seen * tuned::least_backward_cause);

    const double rounding =
        is_low(study_.precision) ? tuned::output_roundings * round_off(study_.precision) : study_.tolerance;
    return std::max(rounding, seen * tuned::least_forward_cause);
  }

  /// How far apart a module's own weights were before the step, by the round-off of earlier ones.
  [[nodiscard]] double drift_of_weights(const std::string& module) const {
    const Tensors& theirs = step_of(*study_.candidate.trace, study_.step - 1).parameters;
    double errors = 0;
    double squares = 0;
    for (const auto& [name, tensor] : step_of(*study_.reference.trace, study_.step - 1).parameters) {
      const auto dot = name.rfind('.');
      if (dot != std::string::npos && name.compare(0, dot, module) != 0) continue;
      errors += std::pow(tensor.sketch.minus(tensor_of(theirs, name).sketch).norm(), 2);
      squares += std::pow(tensor.norm, 2);
    }
    return squares > 0 ? std::sqrt(errors / squares) : 0;
  }

  void find_edge() {
    double rounding = floor_;
    double before = 0;
    for (edge_ = 0; edge_ < pairs_.size(); ++edge_) {
      const PortPair& pair = pairs_[edge_];
      if (study_.step > 1) rounding = std::max(rounding, tuned::least_jump * drift_of_weights(pair.at->port.module));
      allowed_ = std::max(rounding, tuned::least_jump * before);
      if (pair.error > allowed_) return;
      has_crept_ = has_crept_ || pair.error > tuned::least_jump * rounding;
      before = std::max(before, pair.error);
    }
  }

  const StudiedStep& study_;
  bool backward_;
  double floor_;
  std::vector<PortPair> pairs_;
  std::set<std::string> healed_;
  bool is_whole_ = false;
  bool has_crept_ = false;  ///< The errors grew beyond round-off, but at no one place.
  std::size_t edge_ = 0;
  double allowed_ = 0;
};

/// A module answers for what leaves it, and its caller for what enters.
Location location_at(const Sweep& sweep, const PortPair& edge) {
  using enum Location::Seen;
  const Activation& at = *edge.in_candidate;
  const bool leaves = at.port.output != at.port.gradient;
  return {.seen = at.port.gradient ? (leaves ? input_gradient : part_gradient) : (leaves ? output : part_input),
          .module = leaves ? at.port.module : at.caller,
          .part = leaves ? "" : at.port.module,
          .argument = leaves ? "" : at.argument,
          .line = at.line,
          .error = edge.error,
          .allowed = sweep.allowed()};
}

/// All that passes between the modules agrees, so a module whose weights alone are wrong makes that by itself.
std::optional<Location> owner_of_wrong_weights(const StudiedStep& study, const Sweep& backward) {
  std::set<std::string> owners;
  for (const auto& name : study.wrong) owners.insert(name.substr(0, name.rfind('.')));
  if (owners.size() != 1 || !backward.worst(*owners.begin(), true)) return std::nullopt;
  return Location{.seen = Location::Seen::weight_gradient,
                  .module = *owners.begin(),
                  .error = study.error(),
                  .allowed = backward.allowed()};
}

std::vector<ModuleReport> modules_in_order(const StudiedStep& study, const Sweep& forward, const Sweep* backward) {
  const Study& seen = study.candidate.trace->ranks.front().study;
  std::vector<ModuleReport> modules;
  std::map<std::string, int> depths{{"", -1}};
  for (const std::string& name : seen.called) {
    const ModuleSource& source = seen.modules.at(name);
    const int depth = depths[name] = depths[source.caller] + 1;
    ModuleReport& module =
        modules.emplace_back(ModuleReport{name, source.class_name, source.source, depth, forward.worst(name, true)});
    if (backward != nullptr) module.backward = backward->worst(name, false);
    if (backward != nullptr && !module.backward) module.backward = backward->worst(name, true);
  }
  return modules;
}

Search search_forward(const StudiedStep& study, const Sweep& forward) {
  Search search{.outputs_agree = forward.agrees()};
  if (forward.edge() != nullptr && !forward.has_crept()) {
    search.location = location_at(forward, *forward.edge());
    search.location->modules = modules_in_order(study, forward, nullptr);
  }
  return search;
}

}  // namespace

Search locate(const StudiedStep& study) {
  const auto reference = ports_of(*study.reference.trace);
  const auto candidate = ports_of(*study.candidate.trace);
  const Sweep forward(study, reference, candidate, false);
  Search search = search_forward(study, forward);
  if (!search.outputs_agree) return search;

  const Sweep backward(study, reference, candidate, true);
  // A last layer that starts at zero hides wrong values from the output, and not from the gradients.
  const bool may_be_split = std::max(study.candidate.replicas, study.reference.replicas) > 1;
  if (!may_be_split && backward.edge() != nullptr && forward.has_healed(backward.edge()->at->port.module))
    return search_forward(study, Sweep(study, reference, candidate, false, false));
  if (backward.edge() != nullptr && !backward.has_crept())
    search.location = location_at(backward, backward.first_reached(*backward.edge(), forward));
  if (backward.agrees()) search.location = owner_of_wrong_weights(study, backward);
  if (search.location) search.location->modules = modules_in_order(study, forward, &backward);
  return search;
}

}  // namespace gradgate
