#pragma once

#include <filesystem>

#include "parallel/trainer.hpp"

namespace gradgate::builtin {

/// Runs this rank's part of a whole training. With `resume_at`, the checkpoint goes to a folder in `out`.
void train_in_parallel(const Training& training, const std::filesystem::path& out);

}  // namespace gradgate::builtin
