#pragma once

#include <memory>
#include <string>
#include <vector>

#include "comm/backend.hpp"

namespace gradgate::builtin::mpi {

struct Position {
  int rank = 0;
  int size = 1;
  int local_rank = 0;
};

Position start();
void stop();
std::string version();

/// Tensors on a GPU are staged through the host, so MPI need not know CUDA, and ranks can share a GPU.
std::shared_ptr<Backend> connect(const std::string& purpose, const std::vector<int>& members, Seconds timeout);

}  // namespace gradgate::builtin::mpi
