#pragma once

#include <string>
#include <thread>
#include <vector>

#include "launch/job.hpp"
#include "launch/spawn.hpp"

/// What ranks on other machines need. They and the gate talk only through the run's folder.
namespace gradgate {

/// The names or addresses in an Open MPI host file; none for an empty path.
std::vector<std::string> hosts_in(const fs::path& hostfile);

/// The tasks on each node, from Slurm's `2(x3),1`.
std::vector<int> tasks_per_node(const std::string& list);

/// Fills in `node` and `nodes`, which Open MPI does not tell. Nodes are numbered in the order of their first ranks.
/// Throws MachineError if the other nodes do not see the folder.
void number_nodes(const RunFolder& folder, Place& place);

/// Sets MASTER_ADDR to where rank 0 turned out to be, and GLOO_SOCKET_IFNAME where gloo's own choice would be loopback.
/// The order of a host file need not tell, since `launcher_args` can place the ranks.
void meet_other_nodes(const RunFolder& folder, int rank, const std::vector<std::string>& hosts, Environment& env);

/// The gate cannot signal a rank on another machine, so it leaves a request. While this thread lives beside the rank,
/// it passes that on.
void request_stacks(const RunFolder& folder);
std::jthread relay_stack_requests(const RunFolder& folder, int rank);

}  // namespace gradgate
