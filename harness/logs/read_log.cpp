#include "logs/read_log.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <sstream>

#include "common/error.hpp"
#include "common/text.hpp"
#include "logs/log_folder.hpp"
#include "logs/log_limits.hpp"
#include "logs/readers.hpp"
#include "model/metrics.hpp"
#include "model/vocabulary.hpp"
#include "trace/read_trace.hpp"

namespace gradgate {
namespace logs {
namespace {

std::ifstream open_log(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw InputError(fmt::format("cannot read {}: {}", path.string(), std::generic_category().message(errno)));
  if (std::error_code no_size; fs::file_size(path, no_size) > limit::file_bytes && !no_size) {
    throw InputError(fmt::format("{} is over the limit of {} GiB; keep the steps that matter", path.string(),
                                 limit::file_bytes >> 30));
  }
  return file;
}

/// The first bytes, left in the stream: a pipe cannot be opened again.
std::string peek_head(std::istream& stream) {
  stream.peek();
  std::string head(static_cast<std::size_t>(std::clamp<std::streamsize>(stream.rdbuf()->in_avail(), 0, 64)), '\0');
  stream.read(head.data(), static_cast<std::streamsize>(head.size()));
  for (std::streamsize left = stream.gcount(); left > 0; --left) stream.unget();
  return head;
}

void refuse_binary(const TextSource& source, std::string_view head) {
  const auto refuse = [&](std::string_view what) { throw InputError(fmt::format("{} is {}", source.name(), what)); };
  if (head.starts_with("\x1F\x8B")) refuse("compressed with gzip; unpack it first");
  if (head.starts_with("PK\x03\x04")) refuse("a zip archive or a workbook; unpack it, or save the sheet as CSV");
  if (head.starts_with("SQLite format")) refuse("a database, which must be given as a file");
  if (const auto zero = head.substr(0, 4096).find('\0'); zero != std::string_view::npos) {
    refuse(fmt::format("neither text nor a TensorBoard event file: byte {} is zero. If it is a log, remove such bytes",
                       zero + 1));
  }
}

/// A file that holds one metric's values and does not name them is called after it.
std::string name_of_values(const fs::path& path, const LogOptions& options) {
  std::string name = path.stem().string();
  if (path.parent_path().filename() == "metrics" && !path.has_extension()) return name;             // MLflow
  if (const auto tag = name.rfind("-tag-"); tag != std::string::npos) return name.substr(tag + 5);  // TensorBoard
  const std::string with_folder = (path.parent_path().filename() / name).string();
  for (const auto& each : {with_folder, name}) {
    const Meaning meaning = meaning_of(each, options);
    if (meaning.role == Role::metric && (each == name || meaning.rank < Meaning::guessed / 2)) return each;
  }
  return metric::loss;
}

Log read_found(const FoundLog& found, const LogOptions& options) {
  if (found.kind == LogKind::database) return read_mlflow_store(found.path, "", options);
  if (found.kind != LogKind::events && found.kind != LogKind::mlflow) {
    auto file = open_log(found.path);
    return read_log_stream(file, found.path, options);
  }
  Collector collector(options, found.path.string());
  if (found.kind == LogKind::mlflow) collector.by_trainer = fs::exists(found.path / "../params/logging_steps");
  for (const auto& path : files_of(found)) {
    auto file = open_log(path);
    if (found.kind == LogKind::events) {
      read_events(file, path.string(), collector);
      continue;
    }
    const std::string name = path.lexically_relative(found.path).string();
    Column& column = collector.column(name);
    column.has_numbers = true;
    if (!column.wanted()) continue;
    TextSource source(file, path.string());
    if (!read_table(source, collector, name) && !source.only_space_left() && column.matters()) {
      source.fail("expected MLflow's `timestamp value step`");
    }
  }
  return collector.finish();
}

struct FolderLog {
  std::vector<fs::path> paths;  ///< More than one if it holds several runs.
  LogKind kind = LogKind::console;
  Log log;
};

/// The first kind of log in the folder that has a loss or a gradient norm.
FolderLog search_folder(const fs::path& folder, const LogOptions& options, LogKind last_kind) {
  FolderLog best;
  FolderLog fallback;
  std::optional<InputError> doubtful;
  for (const FoundLog& found : find_logs(folder)) {
    if (found.kind > last_kind || (!best.paths.empty() && found.kind != best.kind) || best.paths.size() > 5) break;
    if (!options.pattern.empty() && found.kind != LogKind::console) continue;
    const bool by_extension = found.kind >= LogKind::other_table;
    Log log;
    try {
      log = read_found(found, options);
    } catch (const InputError& error) {
      if (!by_extension) throw;
      if (!doubtful) doubtful = error;  // It may be a data set, and no log at all.
      continue;
    }
    const bool has_training = log.series.contains(metric::loss) || log.series.contains(metric::grad_norm);
    const bool one_value =
        std::ranges::all_of(log.series, [](const auto& entry) { return entry.second.points.size() < 2; });
    const bool summary = found.kind == LogKind::other_table && (one_value || log.counts_lines);
    if (!has_training || summary || (found.kind == LogKind::checkpoint && log.saved_early)) {
      const bool better = fallback.paths.empty() || (fallback.log.series.empty() && !log.series.empty() && !one_value);
      if (better && (!by_extension || !one_value)) fallback = {{found.path}, found.kind, std::move(log)};
      continue;
    }
    if (best.paths.empty()) best = {{}, found.kind, std::move(log)};
    best.paths.push_back(found.path);
  }
  if (!best.paths.empty() || last_kind != LogKind::console) return best;
  if (fallback.paths.empty() && doubtful) throw InputError(*doubtful);
  return fallback;
}

Log read_folder(const fs::path& folder, const LogOptions& options) {
  FolderLog found = search_folder(folder, options, LogKind::console);
  std::vector<std::string> names;
  names.reserve(found.paths.size());
  for (const auto& path : found.paths) names.push_back(path.lexically_relative(folder).string());
  if (names.empty()) throw InputError(fmt::format("{} holds no log with metrics; name the file", folder.string()));
  if (names.size() > 1) {
    throw InputError(fmt::format("{} holds several runs: {}; name one", folder.string(), fmt::join(names, ", ")));
  }
  if (names[0] != ".") found.log.notes.insert(found.log.notes.begin(), "read from " + names[0]);
  found.log.source = found.paths[0].string();
  add_result_files(found.log, folder, options);
  return std::move(found.log);
}

Log read_path(const fs::path& path, const LogOptions& options) {
  std::error_code unknown;
  if (is_trace(path)) return scalars_of(read_trace(path));
  if (fs::is_directory(path, unknown)) return read_folder(path, options);
  const std::string& text = path.native();
  for (auto mark = text.find('#'); mark != std::string::npos && !fs::exists(path, unknown);
       mark = text.find('#', mark + 1)) {
    if (fs::is_regular_file(text.substr(0, mark), unknown))
      return read_mlflow_store(text.substr(0, mark), text.substr(mark + 1), options);
  }
  auto file = open_log(path);
  if (fs::is_regular_file(path, unknown) && peek_head(file).starts_with("SQLite format"))
    return read_mlflow_store(path, "", options);
  return read_log_stream(file, path, options);
}

}  // namespace

Log read_log_stream(std::istream& stream, const fs::path& path, const LogOptions& options) {
  Collector collector(options, path.string());
  const std::string stem = plain_name(path.stem().string());
  if (path.extension() == ".json" && is_held_out(stem))
    collector.result_prefix = contains(stem, "test") ? "test_" : "eval_";
  if (looks_like_events(peek_head(stream))) {
    read_events(stream, path.string(), collector);
    return collector.finish();
  }
  TextSource source(stream, path.string());
  refuse_binary(source, source.pending());
  if (!options.pattern.empty()) return read_console_lines(source, options);
  if (looks_like_json(source.pending())) {
    read_json_log(source, collector);
  } else if (!read_table(source, collector, name_of_values(path, options))) {
    return read_console_lines(source, options);
  }
  return collector.finish();
}

}  // namespace logs

Log read_log(const fs::path& path, const LogOptions& options) {
  Log log = logs::read_path(path, options);
  log.source = path.string();
  return log;
}

Log read_console(const fs::path& path, const LogOptions& options) {
  auto file = logs::open_log(path);
  logs::TextSource source(file, path.string(), true);
  return logs::read_console_lines(source, options);
}

std::optional<fs::path> find_known_log(const fs::path& folder, const LogOptions& options) {
  try {
    const auto paths = logs::search_folder(folder, options, logs::LogKind::database).paths;
    if (paths.empty()) return std::nullopt;
    return paths.size() == 1 ? paths[0] : folder;
  } catch (const InputError&) {
    return folder;  // Reading it gives the error, where the caller expects one.
  }
}

}  // namespace gradgate
