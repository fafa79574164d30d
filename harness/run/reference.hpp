#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "judge/calibration.hpp"
#include "run/trainings.hpp"

namespace gradgate {

/// The nudge of a confirming rerun: enough to move every activation off the edge that it stood on.
inline constexpr Nudge confirming_nudge{0x1p-8, 1};

/// The runs of one reference. The cells that share it share these, and each is made once, when first needed.
class Reference {
 public:
  Reference(Trainings& trainings, const Scenario& scenario, const Cell& first_cell);

  /// Runs and calibrates it, unless another thread has begun to.
  void start();

  /// Whether it is already known to be of no use, so that a candidate need not run.
  [[nodiscard]] bool known_useless() const { return useless_; }

  /// Waits until it is ready.
  Evidence evidence_for(const Run& candidate);

  /// A second run, the same in every way.
  const Run& repeated();

  /// A run from weights changed by `confirming_nudge`.
  const Run& perturbed();

  [[nodiscard]] bool stored() const { return !logs_.empty(); }

 private:
  /// Many cells depend on each of these runs, so one that was disturbed is tried again.
  Run run(const std::string& suffix, Nudge nudge = {});

  void prepare();

  Trainings& trainings_;
  const Scenario& scenario_;
  RunSpec spec_;
  std::vector<LogSource> logs_;
  std::string label_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> useless_ = false;
  std::once_flag prepared_once_, repeated_once_, perturbed_once_;
  std::vector<Run> runs_;
  std::optional<Calibration> calibration_;
  Run repeated_;
  Run perturbed_;
};

/// Equal for cells that share a reference.
std::string reference_key(const Scenario& scenario, const Cell& cell);

}  // namespace gradgate
