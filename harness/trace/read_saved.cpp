#include "trace/read_saved.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "common/error.hpp"
#include "common/json.hpp"

namespace gradgate {
namespace {

constexpr int saved_version = 1;

SavedTensor saved_tensor(const Json& record) {
  SavedTensor tensor{.file = record.at("file"), .key = record.at("key"), .elements = 1};
  for (const std::int64_t size : record.at("shape")) {
    if (size < 0 || __builtin_mul_overflow(tensor.elements, size, &tensor.elements))
      throw std::invalid_argument("no tensor has that shape");
  }
  if (tensor.elements == 0) return tensor;
  const auto sketch = Sketch::from_base64(record.at("sketch").get<std::string>());
  if (!sketch) throw std::invalid_argument("the sketch must be 128 doubles in base64");
  tensor.sketch = *sketch;
  tensor.norm = number_from_json(record.at("norm"));
  tensor.dtype = parse_enum<Precision>(record.at("dtype").get<std::string>()).value_or(Precision::fp32);
  return tensor;
}

Saved saved_from(const Json& file) {
  if (const int version = file.at("version"); version > saved_version)
    throw std::invalid_argument(fmt::format("it has version {}; upgrade gradgate to read it", version));
  Saved saved{.was_stopped = file.value("was_stopped", false)};
  for (const Json& record : file.at("checkpoints")) {
    Checkpoint& checkpoint = saved.checkpoints.emplace_back(
        Checkpoint{.name = record.at("name"), .files = record.at("files"), .error = record.value("error", "")});
    if (record.contains("written_after")) checkpoint.written_after = record["written_after"].get<std::int64_t>();
    for (const Json& tensor : record.value("tensors", Json::array()))
      checkpoint.tensors.push_back(saved_tensor(tensor));
  }
  return saved;
}

}  // namespace

Saved read_saved(const fs::path& folder) {
  const fs::path path = folder / saved_file;
  if (std::error_code missing; !fs::is_regular_file(path, missing) || fs::is_empty(path, missing)) return {};
  try {
    return saved_from(Json::parse(read_file(path, std::size_t{1} << 30)));
  } catch (const std::exception& error) {
    throw InputError(fmt::format("{}: not a valid record of saved weights: {}", path.string(), error.what()));
  }
}

}  // namespace gradgate
