#include <gmock/gmock.h>

#include "logs/read_log.hpp"
#include "support/sandbox.hpp"

namespace gradgate::testing {
namespace {

class RealWriter : public ::testing::Test {
 protected:
  void write_with(const std::string& script) {
    const Finished finished = sandbox.run({"python", source_path("tests/integration/logs/" + script).string()});
    ASSERT_EQ(finished.status, 0) << finished.output;
  }

  /// The verdict against the losses that the script wrote down itself, and how many steps that took in.
  std::string judged(const std::string& run) {
    const Finished finished = sandbox.run({"gradgate", "compare", "truth.csv", run, "--threshold", "loss=1e-9"});
    if (finished.status == 2) return finished.output;
    const Json cell = sandbox.json("gradgate-out/report.json")["cells"][0];
    return cell["verdict"].get<std::string>() + " " + cell["metrics"]["loss"]["steps_compared"].dump();
  }

  Sandbox sandbox;
};

TEST_F(RealWriter, TensorBoard) {
  ASSERT_NO_FATAL_FAILURE(write_with("write_events.py"));
  EXPECT_EQ(judged("simple"), "pass 20");
  EXPECT_EQ(judged("tensors"), "pass 20");
  EXPECT_EQ(judged("resumed"), "pass 20");
  EXPECT_EQ(judged("scaled"), "mismatch 20");
}

TEST_F(RealWriter, Mlflow) {
  ASSERT_NO_FATAL_FAILURE(write_with("write_mlflow.py"));
  EXPECT_EQ(judged("mlflow.db#right"), "pass 10");
  EXPECT_EQ(judged("mlflow.db#nan"), "nonfinite 10");
  EXPECT_EQ(judged("mlflow.db#infinite"), "nonfinite 10");
}

TEST_F(RealWriter, Lightning) {
  ASSERT_NO_FATAL_FAILURE(write_with("write_lightning.py"));
  EXPECT_EQ(judged("csv1"), "pass 12");
  EXPECT_EQ(judged("events1"), "pass 12");
  EXPECT_EQ(judged("csv4"), "pass 3");
  EXPECT_EQ(judged("events4"), "pass 3");
  const Log log = read_log(sandbox.path() / "csv1");
  EXPECT_EQ(log.series.at("loss").logged_as, "train_loss_step");
  EXPECT_EQ(log.series.at("eval_loss").points.size(), 2U);
  EXPECT_EQ(log.series.at("learning_rate").points.back().value, 0.05);
}

}  // namespace
}  // namespace gradgate::testing
