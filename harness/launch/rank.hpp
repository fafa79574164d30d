#pragma once

#include <string>
#include <vector>

#include "launch/job.hpp"
#include "launch/keeper.hpp"
#include "model/outcome.hpp"

/// How one rank of a job starts, whoever starts it.
namespace gradgate {

KeeperOptions keeper_options(const Job& job, int rank);

/// `command`, under the job's debugger if that is for this rank.
std::vector<std::string> rank_command(const Job& job, std::vector<std::string> command, int rank);

/// The command for a launcher to start as each rank: `gradgate rank FILE`. The file holds the real command and its
/// variables, so that neither passes through the launcher's own parsing, and both reach other machines.
std::vector<std::string> stand_in_command(const Job& job, const std::vector<std::string>& command);

/// The stand-in's program. It gives the rank torchrun's variables, a log of its own and a keeper.
int rank_main(const std::vector<std::string>& arguments);

/// Adds how each rank ended, as its stand-in recorded it.
void add_rank_endings(const Job& job, Outcome& outcome);

}  // namespace gradgate
