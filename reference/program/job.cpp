#include "job.hpp"

#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>
#include <fcntl.h>
#include <unistd.h>

#include <iostream>

#include "comm/wait.hpp"
#include "common/error.hpp"
#include "faults/faults.hpp"
#include "parallel/train.hpp"
#include "single/oracle.hpp"

namespace gradgate::builtin {
namespace {

void send_output_to(const std::filesystem::path& path) {
  std::filesystem::create_directories(path.parent_path());
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
  if (file < 0) throw std::system_error(errno, std::generic_category(), "cannot write " + path.string());
  dup2(file, STDOUT_FILENO);
  dup2(file, STDERR_FILENO);
  close(file);
}

/// Every job sets all of these, so that none inherits from the one before.
void configure_libtorch(const Options& options) {
  at::set_num_threads(1);
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);  // MPI is called from this thread alone.
  at::Context& context = at::globalContext();
  context.setUserEnabledMkldnn(false);  // It would compile a kernel for every new length of a batch.
  context.setAllowTF32CuBLAS(options.tf32);
  context.setDeterministicAlgorithms(options.deterministic, /*warn_only=*/false);
  context.setDeterministicFillUninitializedMemory(false);
  setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*overwrite=*/0);  // cuBLAS repeats its results only with this.
}

void train(const Job& job, const World& world, Recorder& recorder) {
  const Options& options = job.options;
  if (options.layout.world_size != world.size()) {
    throw InputError(c10::str("the job has world_size ", options.layout.world_size, ", but MPI started a world of ",
                              world.size(), ": use the mpirun of the MPI that the trainer was built with"));
  }
  const Seconds timeout(options.collective_timeout);
  const bool on_gpu = options.device == "cuda";
  std::optional<std::string> reason = job.skip_reason;
  if (!reason && on_gpu) reason = prepare_gpus(world, options.layout.backend, timeout);
  if (reason) {
    std::cout << "skipped: " << *reason << '\n' << std::flush;
    recorder.skip(*reason);
    return;
  }

  configure_libtorch(options);
  const at::Device device = on_gpu ? gpu_of(world) : at::Device(at::kCPU);
  const c10::DeviceGuard current_device(device);
  recorder.fact("precision", name_of(options.compute_precision()));
  recorder.fact("optimizer", options.optimizer == "sgd" ? "sgd" : "adaptive");
  recorder.fact("device", device.str());
  recorder.fact("group_size", world.size());
  recorder.can_lock_step();
  recorder.versions(backend_versions());

  const double cpu_at_start = working_cpu_seconds();
  const Dataset dataset(options);
  const Parts parts = parts_with_fault(options.fault);
  if (options.is_reference()) {
    train_on_one_device(options, dataset, device, recorder);
  } else {
    const Transport transport{world, options.layout.backend, device, timeout, recorder};
    train_in_parallel({options, dataset, parts, transport}, job.out);
  }
  recorder.fact("cpu_seconds", working_cpu_seconds() - cpu_at_start);
  recorder.end();
  std::cout << "rank " << world.rank() << " of " << world.size() << " has trained on " << device << '\n' << std::flush;
  parts.timing->after_training(world.rank());
}

/// Leaves at once: MPI's orderly end would wait for ranks that are waiting for this one.
[[noreturn]] void fail(Recorder& recorder, const char* message) {
  recorder.error(message);
  std::cerr << "gradgate-trainer: " << message << '\n';
  _exit(1);
}

}  // namespace

void run_job(const Job& job, const World& world) {
  Recorder::Settings settings = job.recording;
  settings.rank = world.rank();
  settings.world_size = world.size();
  Recorder recorder(settings);
  try {
    if (!job.logs.empty()) send_output_to(job.logs / c10::str("rank-", world.rank(), ".log"));
    train(job, world, recorder);
  } catch (const c10::Error& error) {
    fail(recorder, error.what_without_backtrace());
  } catch (const std::exception& error) {
    fail(recorder, error.what());
  }
}

}  // namespace gradgate::builtin
