#include "launch/runner.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "common/error.hpp"
#include "common/secrets.hpp"
#include "common/text.hpp"
#include "launch/fork_servers.hpp"
#include "launch/gpus.hpp"
#include "launch/launchers.hpp"
#include "launch/machine.hpp"
#include "launch/openmp_files.hpp"
#include "launch/private_view.hpp"
#include "launch/process_tree.hpp"
#include "launch/rank.hpp"
#include "launch/revision.hpp"
#include "launch/stop.hpp"
#include "launch/trainer_pools.hpp"
#include "launch/variables.hpp"
#include "launch/watch.hpp"
#include "trace/read_devices.hpp"

namespace gradgate {
namespace {

void prepare_folder(const Job& job) {
  remove_folder(job.folder.root);
  for (const auto& part : {job.folder.out(), job.folder.trace(), job.folder.logs()}) fs::create_directories(part);
  write_file(job.folder.root / "command.txt", Secrets::own().masked(describe_command(job.invocation)) + "\n");
  for (const auto& [name, text] : job.invocation.files) {
    fs::create_directories((job.folder.out() / name).parent_path());
    write_file(job.folder.out() / name, text);
  }
}

Outcome start_processes(const Job& job) {
  prepare_folder(job);
  const Invocation& invocation = job.invocation;
  std::vector<std::string> command = invocation.command;
  if (invocation.builtin) {
    command = {trainer_program(), job.folder.root / "job.json"};
    write_file(command.back(), dump_json(trainer_job(job), 1));
  }
  const Environment env = layered(subject_variables(job), run_variables(job));
  if (!job.view.empty()) make_view(job, env);
  std::deque<Kept> processes;
  auto launcher = launcher_words(invocation, std::to_string(job.port));
  if (!launcher.empty()) {
    if (job.debugger && launcher.front() == "mpirun")
      launcher.insert(launcher.end(), {"--stdin", std::to_string(job.debugger->rank)});
    const auto stand_in = stand_in_command(job, command);
    launcher.insert(launcher.end(), stand_in.begin(), stand_in.end());
    processes.emplace_back(keeper_options(job, -1),
                           Spawn{launcher, invocation.cwd, layered(subject_variables(job), launcher_variables(job))});
    Outcome outcome = watch_kept(job, processes, -1);
    add_rank_endings(job, outcome);
    fs::remove(stand_in.back());  // It holds the command and its variables, secrets and all.
    return outcome;
  }
  if (invocation.launcher == Launcher::none) {
    processes.emplace_back(keeper_options(job, -1), Spawn{rank_command(job, command, 0), invocation.cwd, env});
    return watch_kept(job, processes, -1);
  }
  const int size = invocation.world_size;
  for (int rank = 0; rank < size; ++rank) {
    processes.emplace_back(keeper_options(job, rank), Spawn{rank_command(job, command, rank), invocation.cwd,
                                                            layered(env, rank_variables({rank, size, rank, size}))});
  }
  return watch_kept(job, processes, 0);
}

void attach_logs(const Job& job, Outcome& outcome) {
  for (auto& process : outcome.processes) {
    process.log = job.folder.log(process.rank);
    process.log_tail = read_tail(process.log, 4000);
  }
  // A subject that met a full disk may have lost records without a word.
  std::error_code unknown;
  const bool is_full = fs::space(job.folder.root, unknown).available < (1U << 16U);
  // One that failed may have deleted what it could not finish.
  const auto failed = std::ranges::find_if(outcome.processes, [](const ProcessEnd& process) {
    return process.failed && contains(process.log_tail, "No space left on device");
  });
  if (!is_full && failed == outcome.processes.end()) return;
  outcome.kind = Outcome::Kind::broken;
  outcome.problem = is_full ? fmt::format("the disk that holds {} is full. Free some space, or choose another --out",
                                          job.folder.root.string())
                            : fmt::format("it met a full disk, as {} shows. Free some space", failed->log);
}

Invocation setup_of(Invocation invocation) {
  return {.command = std::move(invocation.setup),
          .cwd = std::move(invocation.cwd),
          .env = std::move(invocation.env),
          .files = std::move(invocation.files),
          .launcher = Launcher::none,
          .probe = {.enabled = false, .device = invocation.probe.device}};
}

}  // namespace

/// A temporary folder, in memory where there is room. Before it goes, every descendant of the gate is ended.
struct Scratch {
  Scratch() {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    std::error_code missing;
    const bool roomy =
        ::access("/dev/shm", W_OK) == 0 && fs::space("/dev/shm", missing).available > (std::uintmax_t{1} << 30);
    std::string name = (roomy ? "/dev/shm" : fs::temp_directory_path()) / "gradgate-XXXXXX";
    checked(::mkdtemp(name.data()) == nullptr ? -1 : 0, "cannot make a temporary folder; set TMPDIR");
    path = name;
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    kill_descendants();
    remove_stale_openmp_files(made_at);
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  fs::path path;
  fs::file_time_type made_at = fs::file_time_type::clock::now();
};

struct Runner::State {
  RunnerOptions options;
  Machine machine{options.jobs};
  Gpus gpus{options.jobs > 1};
  Scratch scratch;
  TrainerPools pools;
  ForkServers servers;

  std::mutex revisions_mutex;
  std::map<std::string, std::vector<fs::path>> revisions;  ///< By commit, the files in which the working tree differs.

  void show_revision(Job& job) {
    constexpr std::size_t most_named = 200;
    const Revision revision(job.invocation.revision, job.invocation.cwd);
    job.revision = scratch.path / revision.commit();
    const std::scoped_lock lock(revisions_mutex);
    if (!revisions.contains(revision.commit())) revisions[revision.commit()] = revision.lay_out(job.revision);
    const auto shared = paths_shared_by_runs(job);
    for (const fs::path& file : revisions.at(revision.commit())) {
      const auto holds_it = [&](const fs::path& path) {
        return !path.empty() && file.native().starts_with((path / "").native());
      };
      if (std::ranges::any_of(shared, holds_it)) {
        throw InputError(
            fmt::format("{} cannot be shown as it is at {}, since runs share it; take it out of `writable`",
                        file.string(), job.invocation.revision));
      }
      auto& changed = job.invocation.probe.changed;
      if (file.extension() == ".py" && changed.size() < most_named) changed.push_back(file);
    }
  }

  std::optional<Outcome> run_warm(const Job& job) {
    const Launcher launcher = job.invocation.launcher;
    // A server may have imported a module before this run's edit of it.
    const auto is_a_module = [&](const Edit& edit) {
      return edit.file.extension() == ".py" && fs::exists(edit.file.parent_path() / "__init__.py");
    };
    if (std::ranges::any_of(job.invocation.edits, is_a_module)) return std::nullopt;
    if (options.cold || options.echo || job.debugger || launcher == Launcher::mpirun || launcher == Launcher::srun)
      return std::nullopt;
    if (!job.invocation.builtin) return servers.run(job, start_processes);
    if (launcher != Launcher::local || !job.gpus.empty())
      return std::nullopt;  // An idle pool would hold on to its GPUs.
    prepare_folder(job);
    auto outcome = pools.run(job);
    if (outcome) outcome->warm = true;
    return outcome;
  }

  Outcome run(Job& job, bool is_setup) {
    const auto claims = gpus.place(job);
    if (!claims) return {.kind = Outcome::Kind::interrupted};
    // Without --jobs a cluster gets one run at a time: others would queue for its nodes, on their own clocks.
    const auto lease =
        machine.lease(is_remote(job.invocation) ? machine.slots() : job.invocation.world_size, job.abandoned);
    if (!lease) return {.kind = Outcome::Kind::interrupted};
    if (!is_setup) job.on_peak = [this](std::uintmax_t bytes) { machine.note_peak(bytes); };
    if (options.echo) {
      fmt::print(stderr, "$ cd {} && {}\n", shell_quote(job.invocation.cwd.string()),
                 Secrets::own().masked(describe_command(job.invocation)));
    }
    if (auto outcome = is_setup ? std::nullopt : run_warm(job)) return *std::move(outcome);
    if (stop_requested()) return {.kind = Outcome::Kind::interrupted};
    return start_processes(job);
  }
};

Runner::Runner(const RunnerOptions& options) : state_(new State{options}) {}

Runner::~Runner() = default;

Launched Runner::run(const RunRequest& request) {
  Job job{.folder = request.folder,
          .deadlines = request.deadlines,
          .scratch = state_->scratch.path,
          .reads = state_->options.reads,
          .shared = request.shared,
          .echo = state_->options.echo,
          .debugger = request.debugger};
  if (request.abandoned) job.abandoned = request.abandoned;
  Outcome outcome;
  try {
    const Port port;
    job.port = port.number;
    job.invocation =
        instantiate(request.spec, {job.folder.out(), request.shared, std::to_string(port.number)}, request.phase);
    job.invocation.probe.out = job.folder.out();
    job.invocation.probe.cwd = fs::weakly_canonical(job.invocation.cwd);
    job.invocation.probe.steering = request.steering;
    if (job.debugger && job.debugger->program == "probe" && !job.debugger->at_difference)
      job.invocation.probe.debugged_rank = job.debugger->rank;
    if (job.invocation.probe.device == Device::automatic) job.invocation.probe.device = request.fallback;
    if (request.setup) job.invocation = setup_of(std::move(job.invocation));
    if (!request.setup && !job.invocation.builtin) job.view = job.folder.view();
    if (!job.invocation.revision.empty()) state_->show_revision(job);
    outcome = state_->run(job, request.setup);
    remove_stale_openmp_files(state_->scratch.made_at);
    outcome.devices = read_device_use(job.folder.trace(), job.placement);
    attach_logs(job, outcome);
    ViewEvents events = read_view_events(job);
    outcome.loaded = std::move(events.loaded);
    if (!events.refusal.empty()) {
      outcome.kind = Outcome::Kind::broken;
      outcome.problem = std::move(events.refusal);
    }
  } catch (const std::exception& error) {
    outcome = {.kind = Outcome::Kind::broken, .problem = error.what()};
  }
  return {std::move(job.invocation), std::move(outcome)};
}

std::optional<std::string> Runner::lacks(const Invocation& invocation) const { return state_->gpus.lacks(invocation); }

bool Runner::has_gpu_for(const Invocation& invocation) const { return state_->gpus.any_for(invocation); }

std::set<std::string> Runner::cold_start_reasons() const { return state_->servers.refusals(); }

const fs::path& Runner::reads() const { return state_->options.reads; }

int Runner::slots() const { return state_->machine.slots(); }

}  // namespace gradgate
