#include "judge/saved_match.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "judge/defaults.hpp"
#include "judge/tensor_math.hpp"

namespace gradgate {
namespace {

/// PEFT leaves the adapter's name out of its keys.
std::string without_adapter(std::string name) {
  if (const auto found = name.find(".default."); found != std::string::npos) name.erase(found, 8);
  return name;
}

bool is_key_of(const std::string& key, const std::string& name) {
  const std::string ours = "." + without_adapter(name);
  const std::string theirs = "." + without_adapter(key);
  return theirs.ends_with(ours) || ours.ends_with(theirs);
}

/// Sums of squares, which no cutting, joining or transposing changes.
struct Mass {
  double squares = 0;
  double elements = 0;
  Precision dtype = Precision::fp64;

  void add(double norm, std::int64_t count, Precision type) {
    squares += norm * norm;
    elements += static_cast<double>(count);
    if (count > 0) dtype = std::max(dtype, type);
  }

  /// Shards may be padded with zeros. Rounding errs in both directions, and so mostly cancels.
  [[nodiscard]] bool is_found_in(const Mass& saved) const {
    const double rounding = 2 * least_drift(std::max(dtype, saved.dtype)) * std::min(1.0, 16 / std::sqrt(elements));
    return elements > 0 && saved.elements >= elements &&
           std::abs(saved.squares - squares) <= (rounding + 1e-12) * squares;
  }
};

}  // namespace

SavedMatch::SavedMatch(const Trace& trace, const Checkpoint& checkpoint) : trace_(trace), checkpoint_(checkpoint) {
  for (const SavedTensor& tensor : checkpoint.tensors) by_size_.emplace(tensor.elements, &tensor);
  for (const auto& [name, change] : parameter_changes(trace, trace.last_step())) {
    if (change.norm > 0 && change.whole) trained_.insert(name);
  }
  std::ptrdiff_t most = -1;
  for (auto step = trace.last_step(); step >= 0 && most < std::ssize(trained_); --step) {
    auto held = held_at(step);
    const auto count = std::ranges::count_if(trained_, [&](const auto& name) { return held.contains(name); });
    if (count <= most) continue;
    most = count;
    step_ = step;
    held_ = std::move(held);
  }
}

bool SavedMatch::fits_initial_weights() const {
  const auto initial = held_at(0);
  return std::ranges::all_of(trained_,
                             [&](const auto& name) { return initial.contains(name) || !held_.contains(name); });
}

const SavedTensor* SavedMatch::named(const std::string& name) const {
  const auto [known, is_new] = named_.try_emplace(name, nullptr);
  const SavedTensor*& best = known->second;
  if (!is_new) return best;
  const auto excess = [&](const SavedTensor& tensor) { return std::abs(std::ssize(tensor.key) - std::ssize(name)); };
  for (const SavedTensor& tensor : checkpoint_.tensors) {
    if (is_key_of(tensor.key, name) && (best == nullptr || excess(tensor) < excess(*best))) best = &tensor;
  }
  return best;
}

const SavedTensor* SavedMatch::equal_to(const std::string& name, const Tensor& tensor) const {
  const SavedTensor* found = nullptr;
  const auto [first, last] = by_size_.equal_range(tensor.elements);
  for (const SavedTensor* saved : std::ranges::subrange(first, last) | std::views::values) {
    // Only a change of type rounds.
    const Precision coarsest = std::max(tensor.dtype, saved->dtype);
    const double rounding =
        2 * least_drift(tensor.dtype == saved->dtype ? Precision::fp32 : std::max(coarsest, Precision::fp32)) *
        tensor.norm;
    if (!tensor.whole || !(std::abs(saved->norm - tensor.norm) <= rounding)) continue;
    if (saved->sketch.minus(tensor.sketch).norm() > rounding) continue;
    if (is_key_of(saved->key, name)) return saved;
    if (found == nullptr) found = saved;
  }
  return found;
}

std::map<std::string, std::string> SavedMatch::held_at(std::int64_t step) const {
  const Step& values = step_of(trace_, step);
  const Json averages = trace_.fact("averages");
  std::map<std::string, std::string> held;
  const auto look_for = [&](const std::string& name, const Tensor& tensor) {
    if (const SavedTensor* saved = held.contains(name) ? nullptr : equal_to(name, tensor)) held[name] = saved->key;
  };
  for (const Tensors* weights : {&values.parameters, &values.final_parameters}) {
    for (const auto& [name, tensor] : *weights) look_for(name, tensor);
  }
  // A script may ship the average of its weights in their place.
  for (const auto& [name, tensor] : values.buffers) {
    const Json original = averages.is_object() && step > 0 ? averages.value(name, Json()) : Json();
    if (original.is_string() && values.parameters.contains(original.get<std::string>()))
      look_for(original.get<std::string>(), tensor);
  }
  add_rearranged(held, values.parameters);
  return held;
}

void SavedMatch::add_rearranged(std::map<std::string, std::string>& held, const Tensors& weights) const {
  std::set<std::string> used;
  for (const auto& [name, key] : held) used.insert(key);
  std::vector<std::string> missing;
  Mass all_missing;
  for (const auto& [name, tensor] : weights) {
    if (held.contains(name)) continue;
    Mass own;
    own.add(tensor.norm, tensor.elements, tensor.dtype);
    Mass pieces;
    const SavedTensor* first = trained_.contains(name) ? named(name) : nullptr;
    for (const SavedTensor& saved : checkpoint_.tensors) {
      if (first == nullptr || saved.key != first->key || own.is_found_in(pieces)) continue;
      pieces.add(saved.norm, saved.elements, saved.dtype);
    }
    // In 16 bits a norm cannot tell one step from the next, so a tensor that is there whole must match by its sketch.
    const bool is_stale =
        first != nullptr && first->elements == tensor.elements && is_low(std::max(own.dtype, pieces.dtype));
    if (own.is_found_in(pieces) && !is_stale) {
      held[name] = "";
      used.insert(first->key);
    } else if (first == nullptr) {
      missing.push_back(name);
      all_missing.add(tensor.norm, tensor.elements, tensor.dtype);
    }
  }

  // What is left may have been fused or flattened under other names.
  Mass rest;
  const Tensors& buffers = step_of(trace_, 0).buffers;
  for (const SavedTensor& saved : checkpoint_.tensors) {
    const auto is_its_key = [&](const auto& entry) { return is_key_of(saved.key, entry.first); };
    if (missing.empty() || used.contains(saved.key) || all_missing.is_found_in(rest)) continue;
    if (std::ranges::none_of(buffers, is_its_key) && std::ranges::none_of(weights, is_its_key))
      rest.add(saved.norm, saved.elements, saved.dtype);
  }
  if (!all_missing.is_found_in(rest)) return;
  for (const auto& name : missing) held[name] = "";
}

}  // namespace gradgate
