#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "launch/channel.hpp"
#include "launch/gpu_census.hpp"
#include "launch/job.hpp"

namespace gradgate {

/// Shares the GPUs between runs, and with other gates. Any thread may call it.
class Gpus {
 public:
  using Claims = std::vector<Descriptor>;

  /// Fills in the job's GPUs and placement, waiting until they are free. They are the job's while the result lives.
  /// Nothing once a stop is requested.
  std::optional<Claims> place(Job& job);

  /// Why this machine's GPUs cannot run it; nothing if they can.
  std::optional<std::string> lacks(const Invocation& invocation);

  /// Whether the subject's own torch can use a GPU here.
  bool any_for(const Invocation& invocation);

 private:
  GpuCensus census_;
  std::mutex waiting_;
};

}  // namespace gradgate
