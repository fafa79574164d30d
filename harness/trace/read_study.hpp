#pragma once

#include <optional>

#include "common/json.hpp"
#include "model/study.hpp"

namespace gradgate {

/// Adds one `study` record. Throws if it is malformed.
void read_study_record(const Json& record, const std::optional<Sketch>& sketch, Study& study);

}  // namespace gradgate
