#pragma once

#include "common/files.hpp"
#include "model/device_use.hpp"

namespace gradgate {

/// The facts in a trace's `devices.jsonl`, which may be missing.
DeviceUse read_device_use(const fs::path& trace, Placement placement);

}  // namespace gradgate
