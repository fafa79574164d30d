#include "reports/outputs.hpp"
#include "support/toy_gate.hpp"
#include "trace/read_trace.hpp"

namespace gradgate::testing {

/// The files in 0.1.0/ were written by commit 84299d5, and are never written again.
class FirstRelease : public ToyGate {
 protected:
  FirstRelease() { fs::copy(source_path("tests/compatibility/0.1.0"), sandbox.path(), fs::copy_options::recursive); }
};

TEST_F(FirstRelease, ItsReportKeepsEveryValue) {
  const Json now = Json::parse(report_json(read_report(sandbox.path() / "report.json")));
  for (const Json& change : Json::diff(sandbox.json("report.json"), now)) EXPECT_EQ(change["op"], "add") << change;
  EXPECT_EQ(gate({"dashboard", "report.json", "-o", "page.html"}), 0) << output;
  EXPECT_EQ(gate({"repro", "report.json"}), 1) << output;
}

TEST_F(FirstRelease, ItsScenarioGivesTheSameCellsAndVerdicts) {
  EXPECT_EQ(gate({"run", "scenario.yaml"}), 1) << output;
  const Json then = sandbox.json("report.json")["cells"];
  const Json now = report()["cells"];
  ASSERT_EQ(now.size(), then.size());
  for (std::size_t i = 0; i < then.size(); ++i) {
    for (const char* field : {"id", "params", "verdict", "pattern", "first_divergence", "command", "metrics"}) {
      EXPECT_EQ(now[i][field], then[i][field]) << field;
    }
  }
}

TEST_F(FirstRelease, ItsBaselineHoldsEveryCellAndIsWrittenAlike) {
  EXPECT_EQ(gate({"run", "scenario.yaml", "--baseline", "baseline.json"}), 1) << output;
  std::vector<std::string> states;
  for (const Json cells = report()["cells"]; const Json& cell : cells) states.push_back(cell["baseline"]);
  EXPECT_THAT(states, ::testing::ElementsAre("same", "same", "same", ""));
  ASSERT_EQ(gate({"baseline", "report.json", "-o", "again.json"}), 0) << output;
  EXPECT_EQ(sandbox.read("again.json"), sandbox.read("baseline.json"));
}

TEST_F(FirstRelease, ItsTraceIsReadWholeAndJudged) {
  const Trace trace = read_trace(sandbox.path() / "trace");
  ASSERT_EQ(trace.ranks.size(), 2U);
  EXPECT_EQ(trace.last_step(), 2);
  EXPECT_EQ(trace.precision(), Precision::fp32);
  EXPECT_EQ(trace.ranks[1].collectives.size(), 7U);
  EXPECT_EQ(trace.ranks[0].scalars.size(), 3U);
  EXPECT_EQ(trace.steps.at(2).samples.size(), 4U);
  EXPECT_DOUBLE_EQ(trace.steps.at(1).gradients.at("weight").norm, 0.5220541805938109);
  EXPECT_TRUE(trace.steps.at(2).parameters.at("weight").replicated);
  EXPECT_EQ(gate({"compare", "trace", "trace"}), 0) << output;
}

}  // namespace gradgate::testing
