#pragma once

#include <optional>
#include <string>

#include "judge/studied_step.hpp"
#include "model/metrics.hpp"

/// Losses that depend on the whole micro-batch, and so differ between layouts with no bug.
namespace gradgate {

struct Replay {
  bool was_tried = false;          ///< The reference did train on the rows of a micro-batch.
  std::optional<ChosenRows> rows;  ///< Those on which it had the candidate's gradient.
};

/// Gives the reference the rows of the candidate's last micro-batch. If the candidate's code is right, the gradients
/// of the two are then the same. A loss that gathers from all ranks needs the last micro-batch of each.
Replay replay_micro_batch(Inquiry& inquiry, const StudiedStep& study, const std::optional<Location>& location);

/// Compares whole runs that have these rows in every micro-batch, where a coupled loss is the same in every layout.
/// Nothing if the runs could not be given them.
std::optional<Sighting> look_with_same_rows(Inquiry& inquiry, const StudiedStep& study, ChosenRows rows);

/// With the same rows, the runs rightly differ in how many they have, and a contrastive loss in its value.
inline constexpr std::array metrics_that_count_rows{metric::samples, metric::tokens_seen, metric::loss};
void leave_out_what_counts_rows(Criteria& criteria);

/// Whether the loss's own gradient is right, and another one joins it inside the model.
bool joins_inside(const Location& location);

/// Describes an all-gather of a micro-batch's rows that no collective answers with their gradients. Empty if none.
std::string gather_without_gradient(const StudiedStep& study);

}  // namespace gradgate
