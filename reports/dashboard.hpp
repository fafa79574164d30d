#pragma once

#include <string>
#include <vector>

#include "model/report.hpp"

namespace gradgate {

/// What the page needs to compare a run with others, as JSON text: each cell's standing, and no curves.
std::string run_outline(const Report& report);

/// One page that needs no network. It shows `latest` in full; with the outlines of `earlier` runs, the oldest first, it
/// also compares them and draws their history. Both take reports whose secrets are already masked.
std::string dashboard_html(const Report& latest, const std::vector<std::string>& earlier = {});

}  // namespace gradgate
