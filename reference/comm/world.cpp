#include "world.hpp"

#include <ATen/ATen.h>
#include <sys/prctl.h>
#include <torch/cuda.h>

#include <cstdlib>
#include <numeric>

#include "mpi/mpi_backend.hpp"
#include "nccl/nccl_backend.hpp"

namespace gradgate::builtin {
namespace {

/// NCCL refuses two ranks on one GPU of one host. Between these hosts there are only sockets.
void pose_as_own_host(int rank) {
  setenv("NCCL_HOSTID", c10::str("gradgate-rank-", rank).c_str(), /*overwrite=*/1);
  setenv("NCCL_NET", "Socket", /*overwrite=*/1);
  for (const char* name : {"NCCL_MNNVL_ENABLE", "NCCL_NVLS_ENABLE"}) setenv(name, "0", /*overwrite=*/1);
}

}  // namespace

World::World() {
  prctl(PR_SET_TIMERSLACK, 1000);  // In nanoseconds. The default would triple a waiting rank's shortest sleep.
  const mpi::Position position = mpi::start();
  rank_ = position.rank;
  size_ = position.size;
  local_rank_ = position.local_rank;
}

World::~World() {
  // The orderly end waits for all ranks, and after a failure they may be waiting for this one.
  if (std::uncaught_exceptions() == 0) mpi::stop();
}

Communicator Transport::group(const std::string& purpose, const std::vector<int>& members) const {
  const auto rank = static_cast<int>(std::ranges::find(members, world.rank()) - members.begin());
  const auto size = static_cast<int>(members.size());
  std::shared_ptr<Backend> carrier;
  if (size > 1) carrier = mpi::connect(purpose, members, timeout);
  if (size > 1 && backend == "nccl") carrier = nccl::connect(*carrier, rank, size, device, timeout);
  return {std::move(carrier), members, rank, device, recorder};
}

Communicator Transport::first_ranks(const std::string& purpose, int count) const {
  std::vector<int> members(count);
  std::iota(members.begin(), members.end(), 0);
  return group(purpose, members);
}

std::map<std::string, std::string> backend_versions() {
  std::map<std::string, std::string> versions{{"mpi", mpi::version()}};
  if (const auto version = nccl::version()) versions["nccl"] = *version;
  return versions;
}

bool libtorch_has_cuda() { return at::Context::hasCUDART(); }

int gpu_count() { return static_cast<int>(torch::cuda::device_count()); }

std::optional<std::string> prepare_gpus(const World& world, const std::string& backend, Seconds timeout) {
  if (!libtorch_has_cuda()) return "the trainer's LibTorch was built without CUDA";
  if (backend == "nccl" && !nccl::version()) return "the trainer was built without NCCL";
  Recorder silent{Recorder::Settings{}};
  const Communicator all = Transport{world, "mpi", at::kCPU, timeout, silent}.first_ranks("devices", world.size());
  if (all.sum(gpu_count() == 0 ? 1 : 0) > 0) return "a rank sees no GPU";
  if (backend != "nccl") return std::nullopt;
  if (all.sum(world.local_rank() == 0 ? 1 : 0) == 1) setenv("NCCL_SOCKET_IFNAME", "lo", /*overwrite=*/0);
  if (all.sum(gpu_count() <= world.local_rank() ? 1 : 0) > 0) pose_as_own_host(world.rank());
  return std::nullopt;
}

at::Device gpu_of(const World& world) {
  return {at::kCUDA, static_cast<at::DeviceIndex>(world.local_rank() % gpu_count())};
}

}  // namespace gradgate::builtin
