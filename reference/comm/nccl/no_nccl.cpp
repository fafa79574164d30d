#include "nccl_backend.hpp"

namespace gradgate::builtin::nccl {

std::optional<std::string> version() { return std::nullopt; }

std::shared_ptr<Backend> connect(Backend& /*bootstrap*/, int /*rank*/, int /*size*/, at::Device /*device*/,
                                 Seconds /*timeout*/) {
  throw std::runtime_error("the trainer was built without NCCL");
}

}  // namespace gradgate::builtin::nccl
