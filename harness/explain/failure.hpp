#pragma once

#include "explain/explain.hpp"

namespace gradgate {

/// Explains a run that hung or crashed. `steps_due` is the reference's number of steps, or 0 if unknown.
Diagnosis explain_failure(const Run& run, std::int64_t steps_due);

}  // namespace gradgate
