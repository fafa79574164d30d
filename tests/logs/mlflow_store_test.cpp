#include "samples.hpp"
#include "support/sandbox.hpp"

/// The columns are those of MLflow 3. tests/integration/logs has MLflow itself write a store.
namespace gradgate::testing {
namespace {

class MlflowStore : public ::testing::Test {
 protected:
  fs::path store(const std::string& sql, const std::string& name = "mlflow.db") {
    const Finished made = sandbox.run(
        {"python", "-c", "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.argv[2])", name, sql});
    EXPECT_EQ(made.status, 0) << made.output;
    return sandbox.path() / name;
  }

  static std::string refusal_of(const fs::path& path) {
    try {
      read_log(path);
    } catch (const InputError& error) {
      return error.what();
    }
    return {};
  }

  const std::string one_run = R"(
      CREATE TABLE runs (run_uuid, name, start_time, lifecycle_stage);
      CREATE TABLE params (key, value, run_uuid);
      CREATE TABLE metrics (key, value, timestamp, run_uuid, step, is_nan);
      INSERT INTO runs VALUES ('aaaa1111', 'one device', 1, 'active'), ('dddd1111', 'old', 0, 'deleted');
      INSERT INTO metrics VALUES ('loss', 2.5, 10, 'aaaa1111', 1, 0), ('loss', 0, 11, 'aaaa1111', 2, 1),
        ('loss', 1.7976931348623157e308, 12, 'aaaa1111', 3, 0), ('val_mse', 0.5, 12, 'aaaa1111', 3, 0),
        ('loss', 9, 5, 'dddd1111', 1, 0);)";
  const std::string second_run = R"(
      INSERT INTO runs VALUES ('bbbb2222', 'two #ranks', 2, 'active');
      INSERT INTO metrics VALUES ('loss', 1.25, 20, 'bbbb2222', 1, 0);)";
  Sandbox sandbox;
};

TEST_F(MlflowStore, ItsOnlyRunIsReadWithItsNanAndInfinity) {
  const fs::path path = store(one_run);
  EXPECT_EQ(shown(read_log(path)), "1=2.5 2=nan 3=inf");
  EXPECT_EQ(shown(read_log(sandbox.path()), "val_mse"), "3=0.5");
  EXPECT_EQ(find_known_log(sandbox.path()), path);
}

TEST_F(MlflowStore, OneOfSeveralRunsIsChosenByNameOrId) {
  const std::string path = store(one_run + second_run).string();
  EXPECT_THAT(refusal_of(path),
              AllOf(HasSubstr("mlflow.db#NAME"), HasSubstr("two #ranks (bbbb2222), one device (aaaa1111)")));
  EXPECT_EQ(shown(read_log(path + "#two #ranks")), "1=1.25");
  EXPECT_EQ(shown(read_log(path + "#bbbb")), "1=1.25");
  EXPECT_THAT(refusal_of(path + "#old"), HasSubstr("no run `old`"));
  // A live run whose ranks each made one is left to its console.
  EXPECT_EQ(find_known_log(sandbox.path()), std::nullopt);
}

TEST_F(MlflowStore, AnotherDatabaseIsRefused) {
  EXPECT_THAT(refusal_of(store("CREATE TABLE notes (text);", "other.db")), HasSubstr("cannot be read as MLflow's"));
  EXPECT_THAT(refusal_of(sandbox.write("cut.db", read_file(store(one_run)).substr(0, 200))), HasSubstr("cut.db"));
}

}  // namespace
}  // namespace gradgate::testing
