#pragma once

#include <utility>

#include "judge/inquiry/inquiry.hpp"

namespace gradgate {

// The stages of `decide`. Each picks looks, and gives back what it was given if it has nothing to add.

/// Removes other weights, rows and noise.
JudgedLook pin_what_differs(Inquiry& inquiry, JudgedLook seen);
/// Tells round-off from a bug.
JudgedLook confirm(Inquiry& inquiry, JudgedLook seen);
/// Takes the drift out of wide thresholds.
JudgedLook sharpen(Inquiry& inquiry, JudgedLook seen);
/// Runs the batch norms that are the script's own, or synchronised, in training mode, if no look has.
JudgedLook look_at_own_norms(Inquiry& inquiry, JudgedLook seen);
/// Tells a fault of the resume from one of the layout, and finds what a pin would hide.
JudgedLook look_past_resume(Inquiry& inquiry, JudgedLook seen);
/// Studies wrong gradients, and removes a coupled loss.
JudgedLook look_for_cause(Inquiry& inquiry, JudgedLook seen);
/// Follows a mismatch to a line of code.
JudgedLook look_for_line(Inquiry& inquiry, JudgedLook seen);

/// In place of the others, for an option that must change the training.
JudgedLook require_a_difference(Inquiry& inquiry, JudgedLook seen);

// What they share.

/// Whether the writers of both traces can do this. If a patch that did not fit is why not, `seen` will say so.
bool can(JudgedLook& seen, Capability capability);

/// Whether the next look will pin the weights, as this one has not.
bool gives_way_to_pinned_weights(JudgedLook& seen, const Criteria& criteria);

/// The batch norms whose statistics are of a step's whole batch in both runs, and which so need no pin.
Facts::Names norms_over_whole_batch(const Evidence& evidence);

/// The same look, of another kind.
inline Look variant_of(const JudgedLook& seen, Look::Kind kind) { return {kind, seen.evidence.look.steering}; }

/// `seen`, with one more ground for its verdict.
JudgedLook with_proof(JudgedLook seen, Diagnosis proof);
JudgedLook with_doubt(JudgedLook seen, Harmless cause, Obstacle obstacle);

/// `seen`, whose first divergence a second run of the candidate did not have.
JudgedLook as_race(JudgedLook seen);

/// The first divergence's error, and its threshold.
std::pair<double, double> first_error(const Judgement& judgement);

/// Judges a mismatch in lock-step again, beside a second pair of runs from other weights. An error that the second
/// pair does not have too is a flipped sign.
JudgedLook confirm_in_lock_step(Inquiry& inquiry, JudgedLook locked);

/// Whether a mismatch that `confirm` let stand is small, and the second look has no error like it.
bool may_be_a_flip(Inquiry& inquiry, const JudgedLook& seen);

/// For a free run's mismatch that `confirm` let stand, though the runs agree in lock-step. Gives `locked` if each free
/// look has only a flipped sign of its own, and else the mismatch.
JudgedLook clear_by_lock_step(Inquiry& inquiry, JudgedLook free, JudgedLook locked);

}  // namespace gradgate
