#pragma once

#include <string>

#include "common/files.hpp"
#include "scenario/scenario.hpp"

namespace gradgate {

/// Puts back the secrets that a report has masked in a scenario's text and in its `--set` words. Each is taken from the
/// environment, or else from the scenario file at `path`, or else asked for at the terminal. Throws InputError.
void restore_secrets(std::string& text, Overrides& overrides, const fs::path& path);

}  // namespace gradgate
