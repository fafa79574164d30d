#pragma once

#include <map>
#include <set>
#include <string>

#include "judge/gradient_limits.hpp"
#include "judge/tensor_tally.hpp"

namespace gradgate {

/// Compares the gradients of each step, and keeps track of what their thresholds could not have shown.
class GradientJudge {
 public:
  GradientJudge(const Evidence& evidence, const Criteria& criteria, Judgement& judgement, std::size_t steps);

  void compare(std::int64_t step);
  void finish();

  /// The tensors whose gradient has been nothing but round-off.
  [[nodiscard]] const std::set<std::string>& noise_driven() const { return noise_driven_; }

 private:
  /// The best that any step showed of a tensor.
  struct Sight {
    bool sees_half = false;
    bool matters = false;  ///< It has been a real share of all gradients, and more than round-off.
  };

  /// The errors that a step would let pass at the most, absolute and squared for any error, relative for a factor.
  struct Slack {
    double squares = 0;
    std::optional<double> scale;
  };

  TensorError error_of(const std::string& name, const GradientLimit& limit, std::int64_t step, Slack& slack) const;
  [[nodiscard]] bool is_flip(const std::string& name, const TensorError& error, std::int64_t step) const;
  [[nodiscard]] bool lacks_only_zeros(const std::string& name, std::int64_t step) const;
  void note_sight(const std::string& name, const Tensor& tensor, const GradientLimit& limit, double norm);
  void note_slack(const Slack& slack, double norm, double tolerance, std::int64_t step);
  void report_unseen();

  const Evidence& evidence_;
  const Trace& reference_;
  const Trace& candidate_;
  Judgement& judgement_;
  Threshold chosen_;
  TensorTally tally_;
  std::set<std::string> noise_driven_;
  std::map<std::string, Sight> sights_;
};

}  // namespace gradgate
