#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "judge/roundoff/calibration.hpp"
#include "judge/roundoff/scatter.hpp"
#include "run/trainings.hpp"

namespace gradgate {

/// The runs of one reference. The cells that share it share these, and each is made once, when first needed.
class Reference {
 public:
  using MakeRun = std::function<Run(const std::string& label, const Steering& steering)>;

  Reference(Trainings& trainings, const Scenario& scenario, const Cell& first_cell);
  /// One whose runs come from elsewhere, and need no recording.
  Reference(std::string label, std::optional<Precision> precision, MakeRun make_run)
      : make_run_(std::move(make_run)), precision_(precision), label_(std::move(label)) {}
  ~Reference();
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;

  /// Runs it under this steering, unless another thread has begun to. Gives the steering for a run that is to be
  /// compared with it; where that takes its recording, this waits for it.
  Steering start(const Steering& steering);

  /// Whether it is already known to be of no use, so that a candidate need not run.
  [[nodiscard]] bool known_useless(const Steering& steering);

  /// Waits until it has run.
  Evidence evidence_for(const Run& candidate, const Steering& steering);

  /// Runs it once more, disturbed by round-off, unless another cell has had that done.
  const Calibration* calibrate(const Evidence& evidence);

  /// A second run, the same in every way.
  const Run& repeated(const Steering& steering);

  [[nodiscard]] bool stored() const { return !logs_.empty(); }

  [[nodiscard]] const std::string& label() const { return label_; }

 private:
  /// A run in lock-step with the first one, which differs from it by round-off alone.
  struct Twin {
    std::once_flag once;
    std::optional<StepScatter> scatter;
  };

  struct Calibrated {
    std::once_flag once;
    std::optional<Calibration> calibration;
  };

  /// Its runs under one steering.
  struct Variant {
    Steering steering;  ///< With the recording to replay, if there is one.
    std::string label;
    Variant* recorder = nullptr;  ///< The one whose recording it takes, if it makes none of its own.
    std::atomic<bool> started = false;
    std::atomic<bool> useless = false;
    std::once_flag run_once, perturbed_once, repeated_once;
    std::vector<Run> runs;
    Calibrated own;
    std::array<Calibrated, precision_names.size()> coarser;
    Twin same_forward, other_forward;
    Run perturbed;
    Run repeated;
  };

  Variant& variant(Steering steering);
  void run_first(Variant& variant);
  std::optional<Calibration> calibrate_in(const Variant& variant, Precision precision, const std::string& label);
  LockStepEvidence twins_for(Variant& variant, const Run& candidate);

  /// Many cells depend on each of these runs, so one that was disturbed is tried again.
  Run run(const std::string& label, const Steering& steering);

  MakeRun make_run_;
  std::function<std::string(const std::string& label)> new_private_folder_;
  std::optional<Precision> precision_;
  std::vector<LogSource> logs_;
  bool is_absent_ = false;
  std::string label_;

  std::mutex mutex_;
  std::map<Steering, Variant> variants_;
};

/// What the name of a run's folder says of its steering.
std::string label_of(const Steering& steering);

/// Equal for cells that share a reference.
std::string reference_key(const Scenario& scenario, const Cell& cell);

}  // namespace gradgate
