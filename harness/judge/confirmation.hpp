#pragma once

#include "judge/inquiry.hpp"

namespace gradgate {

/// Judges a mismatch in lock-step again, beside a second pair of runs from other weights. An error that the second
/// pair does not have too is a flipped sign.
Sighting confirm_in_lock_step(Inquiry& inquiry, Sighting locked);

/// Whether a mismatch that `confirm` let stand is small, and the second look has no error like it.
bool may_be_a_flip(Inquiry& inquiry, const Sighting& seen);

/// For a free run's mismatch that `confirm` let stand, though the runs agree in lock-step. Gives `locked` if each free
/// look has only a flipped sign of its own, and else the mismatch.
Sighting clear_by_lock_step(Inquiry& inquiry, Sighting free, Sighting locked);

}  // namespace gradgate
