#pragma once

#include <optional>

#include "model/diagnosis.hpp"
#include "model/trace.hpp"

/// Lines that no value leads to, as they run no operator.
namespace gradgate {

/// Where the option is given that `proof` finds to differ, or else where its optimizer is made.
std::optional<Source> source_of_options(const Diagnosis& proof, const Trace& reference, const Trace& candidate);

/// Where the candidate's loop does this, if the reference's does not.
std::optional<Source> source_of_slip(Source::Seen slip, const Trace& reference, const Trace& candidate);

/// The variables that a line reads, and that the reference's code does not have.
struct NewNames {
  std::optional<Site> set_at;       ///< A line just before that sets one, with no operator.
  bool any_from_elsewhere = false;  ///< One is set further away.
};

NewNames new_names_on(const Site& site, const Trace& reference, const Trace& candidate);

}  // namespace gradgate
