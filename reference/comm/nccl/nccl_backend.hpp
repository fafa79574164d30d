#pragma once

#include <memory>
#include <optional>
#include <string>

#include "comm/backend.hpp"

namespace gradgate::builtin::nccl {

/// Nothing in a build without NCCL.
std::optional<std::string> version();

/// `bootstrap` joins the same ranks, and carries NCCL's identifier to them. Call `prepare_gpus` first.
std::shared_ptr<Backend> connect(Backend& bootstrap, int rank, int size, at::Device device, Seconds timeout);

}  // namespace gradgate::builtin::nccl
