#pragma once

#include <optional>
#include <string>
#include <vector>

#include "launch/runner.hpp"
#include "scenario/from_command.hpp"

namespace gradgate {

struct Discovery {
  std::optional<Habits> habits;       ///< Nothing if the script trained, and its rows could not be counted.
  std::vector<std::string> findings;  ///< A sentence each.
  Device device = Device::automatic;  ///< What `device: auto` came to mean.
};

/// Learns how a command takes its batch, from one step of it on two ranks. A command that is given no batch size
/// also runs one step on one rank. Throws InputError for one that no scenario could hold.
Discovery discover(const std::vector<std::string>& command, const CommandOptions& options, const RunnerOptions& runner);

}  // namespace gradgate
