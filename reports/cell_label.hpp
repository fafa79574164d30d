#pragma once

#include <string>

#include "model/report.hpp"

namespace gradgate {

/// What is wrong with a cell, in the two or three words that fit on its tile: "loss ½", "replicas differ". Empty for
/// one that passed or was skipped. It needs no diagnosis, so it serves reports that have none.
std::string cell_label(const CellReport& cell);

}  // namespace gradgate
