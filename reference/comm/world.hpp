#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "comm/communicator.hpp"

namespace gradgate::builtin {

/// This process among those that `mpirun` started. There is one, from MPI's start to its end.
class World {
 public:
  World();
  ~World();
  World(const World&) = delete;
  World& operator=(const World&) = delete;

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  /// Among the ranks on this host.
  [[nodiscard]] int local_rank() const { return local_rank_; }

 private:
  int rank_ = 0;
  int size_ = 1;
  int local_rank_ = 0;
};

/// How one training communicates.
struct Transport {
  const World& world;
  std::string backend;  ///< `mpi` or `nccl`.
  at::Device device;
  Seconds timeout;
  Recorder& recorder;

  /// Every member must call it, and in the same order as for its other groups. Calls in groups of different
  /// `purpose` never meet, even where the members are the same.
  [[nodiscard]] Communicator group(const std::string& purpose, const std::vector<int>& members) const;
  /// The first `count` ranks of the world.
  [[nodiscard]] Communicator first_ranks(const std::string& purpose, int count) const;
};

/// `mpi`, and `nccl` if this build has it.
std::map<std::string, std::string> backend_versions();

bool libtorch_has_cuda();
int gpu_count();

/// Every rank must call it before it uses a GPU. Returns why some rank has none for this back end; nothing if all have.
std::optional<std::string> prepare_gpus(const World& world, const std::string& backend, Seconds timeout);
at::Device gpu_of(const World& world);

}  // namespace gradgate::builtin
