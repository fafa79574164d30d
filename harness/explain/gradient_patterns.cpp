#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "explain/ratios.hpp"
#include "explain/symptoms.hpp"
#include "judge/defaults.hpp"
#include "judge/tensor_math.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

class GradientView {
 public:
  explicit GradientView(const Symptoms& symptoms) : symptoms_(symptoms) {}

  [[nodiscard]] const Tensors& ours(std::int64_t step) const { return step_of(symptoms_.reference, step).gradients; }
  [[nodiscard]] const Tensors& theirs(std::int64_t step) const { return step_of(symptoms_.candidate, step).gradients; }

  /// Of all gradients as one vector, after the reference's are scaled by `factor`.
  [[nodiscard]] double error(std::int64_t step, double factor = 1) const {
    return global_distance(theirs(step), ours(step), factor) / global_norm(ours(step));
  }

  /// The factor between the runs' gradients, if that is all that differs.
  [[nodiscard]] std::optional<double> common_factor() const {
    const auto step = symptoms_.step;
    const double factor = best_factor(theirs(step), ours(step));
    const double rest = error(step, factor);
    const double tolerance = symptoms_.judgement.gradient_tolerance.at(step) * std::max(1.0, std::abs(factor));
    return rest <= tolerance && 3 * rest < error(step) ? std::optional(factor) : std::nullopt;
  }

  /// Later steps inherit a little from a wrong update, but far less than a bug that goes on would give.
  [[nodiscard]] bool recovers() const {
    const auto next = symptoms_.step + 1;
    return symptoms_.step > 1 && !ours(next).empty() && !theirs(next).empty() &&
           3 * error(next) < error(symptoms_.step);
  }

 private:
  const Symptoms& symptoms_;
};

Explanation scaled_gradients(const Symptoms& symptoms, double factor, bool one_step) {
  const auto loss_ratio = symptoms.judgement.ratio(metric::loss, symptoms.step);
  const bool loss_too = symptoms.bad(metric::loss) && loss_ratio && std::abs(*loss_ratio / factor - 1) < 0.02;
  const std::string size = symptoms.times_reference(factor);
  if (one_step) {
    return {Pattern::one_step,
            fmt::format("at step {} only, {} {}. Look at what is special there: a short last accumulation window "
                        "that is still divided by the full one, or an evaluation",
                        symptoms.step, loss_too ? "the loss and every gradient are" : "every gradient is", size)};
  }
  if (loss_too) {
    return {
        Pattern::loss_and_gradients_scaled,
        fmt::format("the loss and every gradient are {} {}. Look for a division of the loss that is made twice or not "
                    "at all, such as a global token count followed by a mean over ranks",
                    size, symptoms.since())};
  }
  return {Pattern::gradients_scaled,
          fmt::format("{}every gradient is {} {}. Look at what is divided between the loss that is logged "
                      "and the one given to backward, and at sum or mean in the reduction",
                      symptoms.good(metric::loss) ? "the loss is right, but " : "", size, symptoms.since())};
}

}  // namespace

std::optional<Explanation> gradient_pattern(const Symptoms& symptoms) {
  if (!symptoms.bad(metric::gradients)) return std::nullopt;
  const GradientView view(symptoms);
  const auto step = symptoms.step;
  const auto& wrong = symptoms.bad_tensors(metric::gradients);
  const auto& unequal = symptoms.bad_tensors(metric::replicas);
  const std::size_t total = view.ours(step).size();
  const bool few = 2 * wrong.size() <= total;

  if (std::ranges::all_of(wrong, [&](const auto& name) { return tensor_of(view.theirs(step), name).norm == 0; })) {
    return Explanation{Pattern::some_tensors,
                       fmt::format("no gradient reaches {} {}. Look for a detach, or for reentrant "
                                   "checkpointing of inputs that need no gradient",
                                   name_tensors(wrong, total), symptoms.since())};
  }
  if (!unequal.empty() && !(few && 2 * unequal.size() <= total)) return std::nullopt;  // The replicas say more.
  if (const auto factor = view.common_factor(); factor && !few)
    return scaled_gradients(symptoms, *factor, view.recovers());

  // The tensors that happen to cross a wide threshold are no clue; those far beyond a narrow one are.
  const double worst = symptoms.error(metric::gradients, step);
  const bool clear = !unequal.empty() || worst > (is_low(symptoms.judgement.precision) ? 4 : 100) *
                                                     symptoms.threshold(metric::gradients, step);
  if (few && clear && !symptoms.bad(metric::loss)) {
    return Explanation{
        Pattern::some_tensors,
        fmt::format("only the gradient of {} is wrong {}{}. Look at what sets it apart: a missing reduction over "
                    "ranks, tied or frozen rows, or its own sharding",
                    name_tensors(wrong, total), symptoms.since(), unequal.empty() ? "" : ", and its replicas differ"),
        unequal.empty()};
  }
  if (symptoms.at_resume()) {
    return Explanation{
        Pattern::resume,
        fmt::format("the gradients are wrong {}. Look at what the checkpoint leaves out", symptoms.since())};
  }
  if (view.recovers() && view.error(step) > 0.1) {
    return Explanation{Pattern::one_step,
                       fmt::format("the gradients are {:.0f}% off at step {} only. Look at what is special there: "
                                   "an evaluation that clears them, a short window, or the end of an epoch",
                                   100 * view.error(step), step)};
  }
  const bool loss_agrees =
      symptoms.good(metric::loss) && symptoms.error(metric::loss, step) <= symptoms.threshold(metric::loss, step);
  if (step == 1 && !few && view.error(step) > 0.01 && (!loss_agrees || is_low(symptoms.judgement.precision))) {
    return Explanation{
        Pattern::weighting,
        fmt::format("from the same weights, the gradients point elsewhere at step 1 (by {:.0f}%, where the loss "
                    "differs by {:.3f}%), so tokens or rows weigh differently. Look at what the loss is divided "
                    "by: a mean of micro-batch means, each rank's own count, or labels that should be ignored",
                    100 * view.error(step), 100 * symptoms.error(metric::loss, step))};
  }
  return std::nullopt;
}

}  // namespace gradgate
