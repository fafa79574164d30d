#include "launch/launchers.hpp"

#include <unistd.h>

#include "common/error.hpp"
#include "common/text.hpp"

namespace gradgate {
namespace {

/// The built-in trainer's ranks talk over MPI, so even its `local` runs need mpirun.
bool uses_mpirun(const Invocation& invocation) {
  return invocation.launcher == Launcher::mpirun || (invocation.builtin && invocation.launcher != Launcher::srun);
}

std::vector<std::string> mpirun_words(const Invocation& invocation) {
  std::vector<std::string> words{"mpirun",          "-n",        std::to_string(invocation.world_size),
                                 "--oversubscribe", "--bind-to", "none"};
  if (::geteuid() == 0) words.emplace_back("--allow-run-as-root");
  if (invocation.hostfile.empty()) {
    // The defaults probe the network for a second. Open MPI 5 has renamed `vader` to `sm`, but takes either name.
    words.insert(words.end(), {"--mca", "pml", "ob1", "--mca", "btl", "self,vader"});
  } else {
    words.insert(words.end(), {"--hostfile", invocation.hostfile});
  }
  return words;
}

std::vector<std::string> torchrun_words(const Invocation& invocation, const std::string& port) {
  std::vector<std::string> words{"torchrun"};
  if (is_python(invocation.command.front())) words = {invocation.command.front(), "-m", "torch.distributed.run"};
  words.insert(words.end(), {"--nnodes", "1", "--nproc-per-node", std::to_string(invocation.world_size),
                             "--master-addr", "127.0.0.1", "--master-port", port, "--no-python"});
  return words;
}

std::vector<std::string> srun_words(const Invocation& invocation) {
  std::vector<std::string> words{"srun", "--ntasks", std::to_string(invocation.world_size), "--kill-on-bad-exit=1"};
  if (invocation.builtin) words.emplace_back("--mpi=pmix");
  // `--gpus` would be a total, which Slurm may spread otherwise than the tasks. Unbound, a rank sees all the GPUs of
  // its node as it does under torchrun, and picks its own by LOCAL_RANK.
  if (invocation.gpus > 0) {
    words.insert(words.end(), {fmt::format("--gpus-per-task={}", std::max(1, invocation.gpus / invocation.world_size)),
                               "--gpu-bind=none"});
  }
  return words;
}

}  // namespace

std::vector<std::string> launcher_words(const Invocation& invocation, const std::string& port) {
  std::vector<std::string> words;
  if (uses_mpirun(invocation)) {
    words = mpirun_words(invocation);
  } else if (invocation.launcher == Launcher::torchrun) {
    words = torchrun_words(invocation, port);
  } else if (invocation.launcher == Launcher::srun) {
    words = srun_words(invocation);
  }
  if (!words.empty()) words.insert(words.end(), invocation.launcher_args.begin(), invocation.launcher_args.end());
  return words;
}

Environment launcher_variables(const Job& job) {
  if (!uses_mpirun(job.invocation) || !job.invocation.hostfile.empty()) return {};
  // Open MPI 4 reads the first of each pair, and 5 the second. Inside a Slurm job too, the ranks stay on this machine.
  Environment env{{"OMPI_MCA_btl_vader_backing_directory", job.scratch},
                  {"OMPI_MCA_btl_sm_backing_directory", job.scratch},
                  {"OMPI_MCA_orte_tmpdir_base", job.scratch},
                  {"PRTE_MCA_prte_tmpdir_base", job.scratch},
                  {"OMPI_MCA_ras", "^slurm"},
                  {"PRTE_MCA_ras", "^slurm"},
                  {"OMPI_MCA_plm", "^slurm"},
                  {"PRTE_MCA_plm", "^slurm"}};
  env["OMPI_MCA_plm_rsh_agent"] = "false";                   // Open MPI 4 wants one even where it logs in nowhere.
  env["OMPI_MCA_btl_vader_single_copy_mechanism"] = "none";  // Most containers forbid reading another's memory.
  // UCX is loaded but carries nothing here. Installing its memory hooks spins for as long as LibTorch takes to load.
  if (job.invocation.builtin && job.gpus.empty()) env["UCX_MEM_EVENTS"] = "no";
  return env;
}

std::string master_address(const Invocation& invocation) {
  if (const auto chosen = invocation.env.find("MASTER_ADDR"); chosen != invocation.env.end()) return chosen->second;
  return is_remote(invocation) ? "" : "127.0.0.1";
}

std::string describe_command(const Invocation& invocation) {
  std::vector<std::string> words;
  words.reserve(invocation.env.size());
  for (const auto& [name, value] : invocation.env) words.push_back(fmt::format("{}={}", name, value));
  if (!words.empty()) words.insert(words.begin(), "env");
  const auto launcher = launcher_words(invocation, Places().port);
  words.insert(words.end(), launcher.begin(), launcher.end());
  if (invocation.builtin)
    return shell_join(words) + " gradgate-trainer JOB.json  # params: " + dump_json(invocation.builtin_params);
  words.insert(words.end(), invocation.command.begin(), invocation.command.end());
  if (invocation.launcher != Launcher::local || invocation.world_size == 1) return shell_join(words);
  return fmt::format("{}  # as {} ranks", shell_join(words), invocation.world_size);
}

bool is_python(const std::string& program) {
  const std::string name = fs::path(program).filename();
  return name.starts_with("python") && name.find_first_not_of("0123456789.", 6) == std::string::npos;
}

fs::path trainer_program() {
  const auto search = own_program().parent_path().string() + ":" + environment_variable("PATH");
  if (auto program = find_program("gradgate-trainer", fs::current_path(), search)) return *std::move(program);
  throw InputError(
      "`subject: builtin` needs the program gradgate-trainer, which this installation lacks: it stands on LibTorch and "
      "Open MPI, so the wheel leaves it out. In a checkout of gradgate, `./dev run SCENARIO` builds and uses it; or "
      "install it with CMake and put its `bin` on PATH");
}

void check_launcher(const Invocation& invocation) {
  if (invocation.builtin) trainer_program();
  const auto words = launcher_words(invocation, "0");
  const auto path = invocation.env.find("PATH");
  if (words.empty() || find_program(words.front(), invocation.cwd,
                                    path == invocation.env.end() ? environment_variable("PATH") : path->second)) {
    return;
  }
  throw InputError(
      fmt::format("the launcher `{}` is not on PATH. Install it, or choose another `subject.launcher`", words.front()));
}

}  // namespace gradgate
