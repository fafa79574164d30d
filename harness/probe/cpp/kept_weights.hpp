#pragma once

#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "gradgate/sketch.hpp"

/// The weights that a reference keeps for lock-step: a folder for each step, with a file of raw values for each tensor.
namespace gradgate::kept_weights {

inline std::filesystem::path folder_of(const std::string& root, std::int64_t step) {
  return std::filesystem::path(root) / ("v1-step-" + std::to_string(step));
}

/// A name may hold any character, and a file's may not.
inline std::filesystem::path file_of(const std::string& root, std::int64_t step, std::string_view name) {
  std::uint64_t hash = 0;
  for (const char letter : name) hash = mix64(hash ^ static_cast<unsigned char>(letter));
  return folder_of(root, step) / std::to_string(hash);
}

inline std::int64_t bytes_of(const at::Tensor& values) {
  return values.numel() * (values.scalar_type() == at::kDouble ? 8 : 4);
}

/// False if the disk has no room.
inline bool save(const std::string& root, std::int64_t step, std::string_view name, const at::Tensor& values) {
  std::error_code ignored;  // Writing the file reports it.
  std::filesystem::create_directories(folder_of(root, step), ignored);
  const at::Tensor plain =
      values.detach().cpu().to(values.scalar_type() == at::kDouble ? at::kDouble : at::kFloat).contiguous();
  std::ofstream file(file_of(root, step, name), std::ios::binary);
  return file.write(static_cast<const char*>(plain.data_ptr()), bytes_of(plain)).flush().good();
}

inline bool close_step(const std::string& root, std::int64_t step) {
  return std::ofstream(folder_of(root, step) / "whole").good();
}

inline bool has_step(const std::string& root, std::int64_t step) {
  return std::filesystem::exists(folder_of(root, step) / "whole");
}

/// Sets `values` to their part of the kept tensor.
inline void load(const std::string& root, std::int64_t step, std::string_view name, const at::Tensor& values,
                 const Shard& shard) {
  const std::filesystem::path path = file_of(root, step, name);
  const std::vector<std::int64_t> shape = shard.shape.empty() ? values.sizes().vec() : shard.shape;
  const bool doubles =
      std::filesystem::file_size(path) == 8 * static_cast<std::uintmax_t>(c10::multiply_integers(shape));
  at::Tensor part = values.new_empty(shape, at::TensorOptions(at::kCPU).dtype(doubles ? at::kDouble : at::kFloat));
  if (!std::ifstream(path, std::ios::binary).read(static_cast<char*>(part.data_ptr()), bytes_of(part)))
    throw std::runtime_error("the reference kept a tensor of another size");
  for (std::size_t dim = 0; dim < shard.size.size(); ++dim)
    part = part.narrow(static_cast<std::int64_t>(dim), shard.offset.empty() ? 0 : shard.offset[dim], shard.size[dim]);
  if (shard.range) part = part.flatten().narrow(0, shard.range->first, values.numel());
  values.detach().copy_(part.reshape(values.sizes()));
}

}  // namespace gradgate::kept_weights
