#pragma once

#include <cstdint>
#include <optional>

#include "judge/inquiry.hpp"

namespace gradgate {

inline constexpr const char* random_state_warning =
    "the checkpoint does not give back the state of torch's random generator, so dropout and other draws differ from "
    "those of a run that was never interrupted";

/// Why a resume that was asked for tested nothing.
std::optional<Obstacle> resume_trouble(const Evidence& evidence, const Criteria& criteria);

/// Holds what each start restored against what the start before had. That needs no reference, and no pin hides it.
void judge_resumes(const Evidence& evidence, Judgement& judgement);

/// The last start of the candidate at or before this step that the reference does not make too; null if there is none.
const Start* resume_before(const Trace& candidate, const Trace& reference, std::int64_t step);

/// How the script's own rows part from those of a run that was never interrupted, if they do so only after a resume.
std::optional<Diagnosis> rows_lost(const Trace& resumed, const Trace& uninterrupted);

/// A stage of `decide`: tells a fault of the resume from one of the layout, and finds what a pin would hide.
Sighting look_past_resume(Inquiry& inquiry, Sighting seen);

}  // namespace gradgate
