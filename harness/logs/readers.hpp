#pragma once

#include <istream>
#include <string>
#include <string_view>

#include "logs/collector.hpp"

/// One reader for each kind of file. Each throws InputError, with the place, for a damaged one. `head` is a file's
/// start.
namespace gradgate::logs {

/// `trainer_state.json`, Megatron's golden values, JSON Lines, or a list of rows.
bool looks_like_json(std::string_view head);
void read_json_log(TextSource& source, Collector& collector);

/// CSV and TSV, torchtitan's loss files and MLflow's metric files. False, with nothing taken, if it is none of them.
/// `metric_name` is the name of values that the file does not name.
bool read_table(TextSource& source, Collector& collector, const std::string& metric_name);

bool looks_like_events(std::string_view head);
void read_events(std::istream& stream, const std::string& name, Collector& collector);

/// One run of an `mlflow.db`: the only one, or the one with this name or the start of this id.
Log read_mlflow_store(const fs::path& path, const std::string& wanted_run, const LogOptions& options);

Log read_console_lines(TextSource& source, const LogOptions& options);
/// Console lines, by the user's pattern.
Log read_matching_lines(TextSource& source, const LogOptions& options);
/// `line` without a terminal's escape sequences; in `scratch` if it had any.
std::string_view without_escapes(std::string_view line, std::string& scratch);

/// Reads one file of any format.
Log read_log_stream(std::istream& stream, const fs::path& path, const LogOptions& options);

}  // namespace gradgate::logs
