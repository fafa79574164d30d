#pragma once

#include "model/probe_settings.hpp"

namespace gradgate {

/// One comparison of a cell with its reference. docs/reference/thresholds.md says when the judge asks for each.
struct Look {
  enum class Kind : std::uint8_t {
    as_written,
    pinned,
    lock_step,           ///< The candidate takes the reference's weights after every step.
    full_precision,      ///< Both sides run without autocast and TF32.
    perturbed,           ///< Both sides start from slightly changed weights.
    candidate_repeated,  ///< The candidate runs once more, the same in every way.
    reference_repeated,  ///< A second run of the reference takes the candidate's place.
    uninterrupted,       ///< The candidate runs without its resume.
    studied,             ///< Both sides record their modules and micro-batches. It only measures.
    chosen_rows,         ///< The reference alone trains on some of its rows. It only measures.
    same_rows,           ///< Every micro-batch of both sides has the same rows.
    reference_reseeded,  ///< The reference alone starts from other random numbers. It only measures.
    candidate_reseeded,  ///< The candidate does.
    followed,            ///< Both sides record what each operator makes. It only measures, as do the next two.
    visited,             ///< The candidate writes the tensors at its first difference, or stops there.
    reference_visited,   ///< The reference writes its own.
  };

  Kind kind = Kind::as_written;
  Steering steering;  ///< Of both sides. Whoever runs them adds the recording's folder.

  [[nodiscard]] static bool only_measures(Kind kind) {
    return kind == Kind::studied || kind == Kind::chosen_rows || kind == Kind::reference_reseeded ||
           kind == Kind::candidate_reseeded || kind == Kind::followed || kind == Kind::visited ||
           kind == Kind::reference_visited;
  }
  bool operator==(const Look&) const = default;
};

inline constexpr auto look_names = std::to_array<std::string_view>(
    {"as_written", "pinned", "lock_step", "full_precision", "perturbed", "candidate_repeated", "reference_repeated",
     "uninterrupted", "studied", "chosen_rows", "same_rows", "reference_reseeded", "candidate_reseeded", "followed",
     "visited", "reference_visited"});
constexpr const auto& names_of(Look::Kind) { return look_names; }

}  // namespace gradgate
