#pragma once

#include <map>
#include <string>
#include <vector>

#include "judge/judge.hpp"
#include "judge/tally.hpp"

namespace gradgate {

struct TensorError {
  std::string name;
  double error = 0;
  double threshold = 0;
};

/// A Tally for a metric with many tensors: a step is as bad as the tensor that uses most of its threshold.
class TensorTally {
 public:
  TensorTally(std::string metric, ThresholdSource threshold_source, std::size_t steps);

  void add(std::int64_t step, double reference_norm, double candidate_norm, std::vector<TensorError> errors);
  void finish(Judgement& judgement);

 private:
  struct History {
    double max_error = 0;
    double max_used = 0;
    std::map<std::int64_t, double> used;
  };

  std::string metric_;
  Tally tally_;
  std::map<std::string, History> tensors_;
  std::vector<std::string> first_bad_;
};

}  // namespace gradgate
