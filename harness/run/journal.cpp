#include "run/journal.hpp"

#include "common/error.hpp"
#include "reports/outputs.hpp"

namespace gradgate {

Journal::Journal(const fs::path& folder, const std::string& key, bool resume) {
  const fs::path path = folder / ".gradgate-journal";
  std::string kept = dump_json({{"format", "gradgate-journal"}, {"version", 1}, {"key", key}}) + "\n";
  std::ifstream earlier(path);
  std::string line;
  const bool found = resume && std::getline(earlier, line);
  outdated = found && line + "\n" != kept;
  while (found && !outdated && std::getline(earlier, line)) {
    const Json entry = Json::parse(line, nullptr, false);
    if (!entry.is_object() || !entry.contains("cell")) break;  // The run was killed in the middle of this line.
    CellReport cell = cell_from_json(entry["cell"]);
    const std::string id = cell.id;
    finished[id] = std::move(cell);
    versions.update(entry.value("versions", Json::object()));
    kept += line + "\n";
  }
  write_file(path, kept);
  file_.open(path, std::ios::app);
}

void Journal::add(const CellReport& cell, const Json& known_versions) {
  // Trouble of the machine's, such as a full disk, is worth another try.
  if (cell.pattern == Pattern::gate_trouble) return;
  file_ << R"({"cell":)" << cell_json(without_secrets(cell)) << R"(,"versions":)" << dump_json(known_versions) << "}\n"
        << std::flush;
}

}  // namespace gradgate
