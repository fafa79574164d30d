#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "common/files.hpp"
#include "model/report.hpp"
#include "reports/escape.hpp"
#include "reports/secrets.hpp"

namespace gradgate {

/// These mask nothing: pass `without_secrets(cell)` for what goes into a file. `cell_from_json` throws InputError.
std::string cell_json(const CellReport& cell);  ///< One line.
Json to_json(const CellReport& cell);
CellReport cell_from_json(const Json& json);

/// The text of `report.json`, with one line a cell.
std::string report_json(const Report& report);

/// Takes `report.json` or its folder. Throws InputError.
Report read_report(const fs::path& path);

/// Writes report.json, report.html, junit.xml and summary.md into `folder`, each whole or not at all. The values of
/// secret environment variables are masked in all of them. Throws MachineError, naming the files that are missing.
void write_outputs(const Report& report, const fs::path& folder);

/// Writes those files, and prints the closing table and the findings even if it could not; on GitHub Actions also
/// annotations and the step summary. Gives the exit status, which is never 0 if a file is missing.
int publish(const Report& report, const fs::path& folder);

/// A live bar on a terminal, and one plain line a cell elsewhere, on standard error. Any thread may call it.
class Progress {
 public:
  explicit Progress(std::size_t cells);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void started(const std::string& what);
  void finished(const CellReport& cell);
  void say(const std::string& line);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gradgate
