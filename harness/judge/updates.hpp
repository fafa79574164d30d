#pragma once

#include <optional>
#include <set>
#include <string>

#include "judge/tensor_tally.hpp"

namespace gradgate {

/// Compares how the parameters move: since step 0, or in lock-step at each step alone.
class UpdateJudge {
 public:
  /// `noise_driven` names the tensors whose gradient has been nothing but round-off so far.
  UpdateJudge(const Evidence& evidence, const Criteria& criteria, Judgement& judgement, std::size_t steps,
              const std::set<std::string>& noise_driven);

  void compare_initial_weights();
  void compare(std::int64_t step);
  void finish();

 private:
  struct Changes {
    Tensors reference;
    Tensors candidate;
  };

  [[nodiscard]] Changes changes_at(std::int64_t step) const;
  [[nodiscard]] double drift(const std::string& name, const Tensor& change, std::int64_t step) const;
  [[nodiscard]] double sign_noise(const Tensor& change, std::int64_t step) const;
  [[nodiscard]] double change_noise(const std::string& name, const Tensor& change, std::int64_t step,
                                    double gradient_noise) const;
  [[nodiscard]] bool surely_moves(const std::string& name, const Tensor& change, std::int64_t step) const;
  [[nodiscard]] std::optional<double> bound_from_size(const Changes& changes, std::int64_t step) const;
  [[nodiscard]] bool is_flip(const std::string& name, std::int64_t step) const;
  void note_update_size(std::int64_t step);

  const Evidence& evidence_;
  const Trace& reference_;
  const Trace& candidate_;
  Judgement& judgement_;
  Threshold chosen_;
  bool adaptive_;
  const std::set<std::string>& noise_driven_;
  TensorTally tally_;
  double largest_update_ = 0;  ///< Per element, which under an adaptive optimizer is the learning rate.
};

}  // namespace gradgate
