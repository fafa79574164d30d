#pragma once

#include <string>

#include "model/vocabulary.hpp"

namespace gradgate {

/// The relative error that `auto` allows where no calibration was measured. docs/thresholds.md gives the grounds.
double default_threshold(const std::string& metric, Precision precision);

/// How many times the measured drift a calibrated threshold allows.
double drift_factor(Precision precision);

/// The least drift that calibration believes. Sketches are summed in fp64, which puts a floor under that type too.
double least_drift(Precision precision);

constexpr bool is_low(Precision precision) { return precision > Precision::fp32; }

}  // namespace gradgate
