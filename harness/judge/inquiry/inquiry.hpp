#pragma once

#include <deque>
#include <functional>

#include "judge/evidence/criteria.hpp"
#include "judge/evidence/evidence.hpp"
#include "judge/verdict/judgement.hpp"

namespace gradgate {

struct JudgedLook {
  Evidence evidence;
  Judgement judgement;
};

/// The looks at one cell. The judge asks for them; it neither runs nor reads anything itself.
class Inquiry {
 public:
  /// Makes the runs of a look. They must outlive the inquiry.
  using Runs = std::function<Evidence(const Look&)>;

  /// Makes the run that calibrates a look, which `Runs` leaves out. Null if it fails.
  using Calibrate = std::function<const Calibration*(const Evidence&)>;

  Inquiry(Criteria criteria, Runs runs, Calibrate calibrate)
      : criteria_(std::move(criteria)), runs_(std::move(runs)), calibrate_(std::move(calibrate)) {}

  /// Takes a look, unless it has been taken. If the runs part at an overflow, it and all later looks have a lower
  /// loss scale.
  JudgedLook take(Look look);

  [[nodiscard]] const Criteria& criteria() const { return criteria_; }
  [[nodiscard]] const std::deque<JudgedLook>& looks() const { return looks_; }

 private:
  void judge_look(JudgedLook& seen);
  /// Adds what other looks show of the things that this one's pins replace, and takes those looks if need be.
  void add_other_looks(Evidence& evidence);

  Criteria criteria_;
  Runs runs_;
  Calibrate calibrate_;
  double loss_scale_ = 0;
  std::deque<JudgedLook> looks_;
};

/// Takes looks until a verdict stands, and gives the one that it rests on. It does not know what a control expects.
JudgedLook decide(Inquiry& inquiry);

}  // namespace gradgate
