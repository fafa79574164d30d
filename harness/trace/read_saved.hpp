#pragma once

#include "common/files.hpp"
#include "model/saved.hpp"

namespace gradgate {

/// The file in a trace's folder that describes the saved weights.
inline constexpr const char* saved_file = "saved.json";

/// Empty if the folder has no such file. Throws InputError.
Saved read_saved(const fs::path& folder);

}  // namespace gradgate
