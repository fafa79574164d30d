#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sqlite3.h>

#include <cmath>
#include <limits>
#include <memory>

#include "common/error.hpp"
#include "logs/readers.hpp"

/// MLflow's default store. SQLite is loaded only here, so that the program runs where it is not installed.
namespace gradgate::logs {
namespace {

void* sqlite_function(const char* name) {
  static void* const library = ::dlopen("libsqlite3.so.0", RTLD_NOW);
  if (library == nullptr) {
    throw InputError(
        "reading MLflow's database needs libsqlite3.so.0. Install it (on Debian: libsqlite3-0), put its folder on "
        "LD_LIBRARY_PATH, or export the run's metrics as CSV");
  }
  return ::dlsym(library, name);
}

#define GRADGATE_SQLITE(name) reinterpret_cast<decltype(&sqlite3_##name)>(sqlite_function("sqlite3_" #name))

class Database {
 public:
  explicit Database(const fs::path& path) : name_(path.string()) {
    sqlite3* opened = nullptr;
    const int status = GRADGATE_SQLITE(open_v2)(fs::absolute(path).c_str(), &opened, SQLITE_OPEN_READONLY, nullptr);
    database_.reset(opened);
    check(status);
    GRADGATE_SQLITE(busy_timeout)(opened, 5000);
    // A view is code, and could run without end.
    GRADGATE_SQLITE(db_config)(opened, SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
  }

  /// Calls `visit` for each row, which `text` and `number` then read. `?1` in the query is `argument`.
  template <typename Visit>
  void query(const char* sql, const std::string& argument, const Visit& visit) {
    check(GRADGATE_SQLITE(prepare_v2)(database_.get(), sql, -1, &row_, nullptr));
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> statement(row_, GRADGATE_SQLITE(finalize));
    check(GRADGATE_SQLITE(bind_text)(row_, 1, argument.c_str(), -1, SQLITE_STATIC));
    const auto step = GRADGATE_SQLITE(step);
    int status = step(row_);
    for (; status == SQLITE_ROW; status = step(row_)) visit();
    check(status);
  }

  [[nodiscard]] std::string_view text(int column) const {
    const auto* const bytes = column_text_(row_, column);
    return bytes == nullptr ? "" : reinterpret_cast<const char*>(bytes);
  }
  [[nodiscard]] double number(int column) const { return column_double_(row_, column); }

 private:
  void check(int status) const {
    if (status == SQLITE_OK || status == SQLITE_DONE) return;
    throw InputError(fmt::format("{} is a database that cannot be read as MLflow's ({}); export the metrics as CSV",
                                 name_, GRADGATE_SQLITE(errmsg)(database_.get())));
  }

  std::string name_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, GRADGATE_SQLITE(close)};
  sqlite3_stmt* row_ = nullptr;
  decltype(&sqlite3_column_text) column_text_ = GRADGATE_SQLITE(column_text);
  decltype(&sqlite3_column_double) column_double_ = GRADGATE_SQLITE(column_double);
};

#undef GRADGATE_SQLITE

struct StoredRun {
  std::string id;
  std::string name;
};

std::vector<StoredRun> stored_runs(Database& database, const std::string& wanted) {
  std::vector<StoredRun> runs;
  database.query(
      "SELECT run_uuid, name FROM runs WHERE lifecycle_stage = 'active' AND run_uuid IN (SELECT run_uuid FROM metrics)"
      " AND (?1 = '' OR name = ?1 OR (length(?1) >= 4 AND instr(run_uuid, ?1) = 1)) ORDER BY start_time DESC LIMIT 20",
      wanted, [&] { runs.push_back({std::string(database.text(0)), std::string(database.text(1))}); });
  return runs;
}

StoredRun choose_run(Database& database, const fs::path& path, const std::string& wanted) {
  const auto runs = stored_runs(database, wanted);
  if (runs.size() == 1) return runs[0];
  std::vector<std::string> names;
  for (const auto& run : runs.empty() ? stored_runs(database, "") : runs) {
    names.push_back(fmt::format("{} ({})", excerpt(run.name), excerpt(run.id.substr(0, 8))));
  }
  if (names.empty()) throw InputError(path.string() + " holds no run with metrics");
  throw InputError(fmt::format("{0} holds {1}. Choose one by its name or id, as in {0}#NAME. The latest are: {2}",
                               path.string(), runs.empty() ? "no run `" + excerpt(wanted) + "`" : "several runs",
                               fmt::join(names, ", ")));
}

}  // namespace

Log read_mlflow_store(const fs::path& path, const std::string& wanted_run, const LogOptions& options) {
  Database database(path);
  const StoredRun run = choose_run(database, path, wanted_run);
  Collector collector(options, path.string());
  collector.log.format = "MLflow";
  collector.log.notes.push_back(fmt::format("read from the run {} ({})", excerpt(run.name), excerpt(run.id)));
  database.query("SELECT 1 FROM params WHERE run_uuid = ?1 AND key = 'logging_steps'", run.id,
                 [&] { collector.by_trainer = true; });
  database.query(
      "SELECT key, step, value, is_nan FROM metrics WHERE run_uuid = ?1 ORDER BY timestamp, rowid", run.id, [&] {
        const double step = database.number(1);
        double value = database.number(3) != 0 ? std::numeric_limits<double>::quiet_NaN() : database.number(2);
        // MLflow stores infinity as the largest double.
        if (std::abs(value) == std::numeric_limits<double>::max()) value *= std::numeric_limits<double>::infinity();
        if (is_step(step))
          collector.add(collector.column(database.text(0)), static_cast<std::int64_t>(step), stored_number(value));
      });
  return collector.finish();
}

}  // namespace gradgate::logs
