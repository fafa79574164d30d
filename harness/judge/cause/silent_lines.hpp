#pragma once

#include <optional>

#include "judge/cause/values.hpp"
#include "model/diagnosis.hpp"
#include "model/trace.hpp"

/// Lines that no value leads to, as they run no operator.
namespace gradgate {

/// Where the option is given that `proof` finds to differ, or else where its optimizer is made.
std::optional<Source> source_of_options(const Diagnosis& proof, const Trace& reference, const Trace& candidate);

/// A line beside `next` that reads much like the reference's `lacking`, and has no effect on the step: it drops its
/// result, comes too late, or is given nothing to work on.
std::optional<Site> idle_twin(const Site& lacking, const Site& next, const Values& candidate);

/// Where the candidate's loop does this, if the reference's does not.
std::optional<Source> source_of_slip(Source::Seen slip, const Trace& reference, const Trace& candidate);

}  // namespace gradgate
