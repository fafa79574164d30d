#pragma once

#include <functional>

#include "comm/communicator.hpp"

namespace gradgate::builtin {

/// What one stage does with micro-batch `index`. A tensor that would come from beyond an end of the pipeline is
/// undefined.
struct StageWork {
  std::function<Tensor(std::int64_t index)> empty_activation;
  std::function<Tensor(std::int64_t index, const Tensor& input)> forward;
  std::function<Tensor(std::int64_t index, const Tensor& output_gradient)> backward;
};

/// The 1F1B schedule. A stage runs as many forward passes ahead as there are stages after it, and then alternates
/// between one forward and one backward. With a single stage, that is plain gradient accumulation.
void run_one_forward_one_backward(const Communicator& stages, std::int64_t micro_batches, const StageWork& work);

void run_forward_only(const Communicator& stages, std::int64_t micro_batches, const StageWork& work);

}  // namespace gradgate::builtin
