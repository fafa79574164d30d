#include "logs/log_folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "common/error.hpp"
#include "common/text.hpp"
#include "logs/log_limits.hpp"
#include "logs/number.hpp"

namespace gradgate::logs {
namespace {

std::vector<fs::path> files_below(const fs::path& folder, int depth) {
  std::vector<fs::path> files;
  std::error_code error;
  std::size_t entries = 0;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error), end;
       !error && entry != end; entry.increment(error)) {
    if (++entries > limit::folder_entries) {
      throw InputError(
          fmt::format("{} is over the limit of {} files; name the log itself", folder.string(), limit::folder_entries));
    }
    const bool hidden = entry->path().filename().string().starts_with('.');
    if (hidden || entry.depth() >= depth) entry.disable_recursion_pending();
    if (std::error_code gone; !hidden && entry->is_regular_file(gone)) files.push_back(entry->path());
  }
  // Numbers in names go by value: event files made in one second end in a count, where 10 follows 9.
  std::ranges::sort(files, [](const fs::path& a, const fs::path& b) { return ::strverscmp(a.c_str(), b.c_str()) < 0; });
  return files;
}

bool is_event_file(const fs::path& file) { return contains(file.filename().string(), "tfevents"); }

/// The number in a name such as `checkpoint-500` or `rank_1`.
std::optional<double> number_after(std::string_view name, std::string_view word) {
  if (!name.starts_with(word)) return std::nullopt;
  name.remove_prefix(word.size());
  if (name.starts_with('-') || name.starts_with('_')) name.remove_prefix(1);
  const auto number = parse_number(name);
  return number ? std::optional(number->value) : std::nullopt;
}

/// MLflow keeps a file for each metric below `metrics`, with a subfolder for each slash in its name.
std::optional<fs::path> mlflow_folder(const fs::path& file, const fs::path& root) {
  if (file.has_extension()) return std::nullopt;
  for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (folder.filename() == "metrics") return folder;
    if (folder == root) break;
  }
  return std::nullopt;
}

std::optional<FoundLog> classify(const fs::path& file, const fs::path& root) {
  const std::string name = lower(file.filename().string());
  const std::string extension = lower(file.extension().string());
  if (name == "trainer_state.json") {
    const bool checkpoint =
        file.parent_path() != root && number_after(file.parent_path().filename().string(), "checkpoint");
    return FoundLog{checkpoint ? LogKind::checkpoint : LogKind::trainer_state, file};
  }
  if (is_event_file(file)) return FoundLog{LogKind::events, file.parent_path()};
  if (name == "metrics.csv" || name == "metrics.jsonl" || name == "result.json")
    return FoundLog{LogKind::named_table, file};
  if (name == "mlflow.db" || name == "mlruns.db") return FoundLog{LogKind::database, file};
  if (const auto folder = mlflow_folder(file, root)) return FoundLog{LogKind::mlflow, *folder};
  if (extension == ".csv" || extension == ".tsv" || extension == ".jsonl" || extension == ".ndjson" ||
      extension == ".json") {
    return FoundLog{LogKind::other_table, file};
  }
  if (extension == ".log" || extension == ".txt" || extension == ".out") return FoundLog{LogKind::console, file};
  return std::nullopt;
}

}  // namespace

std::vector<FoundLog> find_logs(const fs::path& folder) {
  const fs::path root = folder.has_filename() ? folder : folder.parent_path();
  // Logs whose paths differ only in a checkpoint's or a rank's number are of one run.
  std::map<std::pair<LogKind, fs::path>, std::pair<double, fs::path>> runs;
  for (const auto& file : files_below(root, limit::folder_depth)) {
    const auto found = classify(file, root);
    if (!found) continue;
    fs::path run;
    double order = 0;
    for (const auto& part : found->path) {
      const auto checkpoint = number_after(part.string(), "checkpoint");
      const auto rank = number_after(part.stem().string(), "rank");
      order += rank.value_or(0) - checkpoint.value_or(0);
      run /= checkpoint || rank ? "*" : part;
    }
    const std::pair entry(order, found->path);
    auto& best = runs.try_emplace({found->kind, run}, entry).first->second;
    best = std::min(best, entry);
  }
  std::vector<FoundLog> logs;
  logs.reserve(runs.size());
  for (const auto& [key, best] : runs) logs.push_back({key.first, best.second});
  return logs;
}

std::vector<fs::path> files_of(const FoundLog& log) {
  auto files = files_below(log.path, log.kind == LogKind::events ? 0 : limit::folder_depth);
  // An event file's name has its time of creation right after the fixed start.
  if (log.kind == LogKind::events) std::erase_if(files, [](const fs::path& file) { return !is_event_file(file); });
  return files;
}

}  // namespace gradgate::logs
