#pragma once

#include "judge/inquiry.hpp"
#include "model/report.hpp"

namespace gradgate {

/// Explains a look, and puts it into words. The cell lacks what only its scenario knows: its id and its commands.
CellReport report_cell(Sighting decisive, const Criteria& criteria);

/// Adds the findings and the verdict to a report that has all its cells.
void conclude_report(Report& report);

}  // namespace gradgate
