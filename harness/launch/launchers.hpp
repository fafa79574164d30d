#pragma once

#include <string>
#include <vector>

#include "launch/job.hpp"
#include "launch/spawn.hpp"

namespace gradgate {

/// The words that come before a rank's command: torchrun, mpirun or srun with its options. None for `local` and `none`.
std::vector<std::string> launcher_words(const Invocation& invocation, const std::string& port);

/// What the launcher itself needs in its environment.
Environment launcher_variables(const Job& job);

/// The address of rank 0, where the gate can know it beforehand; else empty.
std::string master_address(const Invocation& invocation);

/// The run as one line, for a person.
std::string describe_command(const Invocation& invocation);

bool is_python(const std::string& program);

/// Throws InputError, saying how to get it, if the built-in trainer or a launcher that this run needs is missing.
void check_launcher(const Invocation& invocation);

/// Throws like `check_launcher`.
fs::path trainer_program();

}  // namespace gradgate
