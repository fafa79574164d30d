#include "common/text.hpp"
#include "gated.hpp"

namespace gradgate::testing {

using ::testing::AllOf;
using ::testing::HasSubstr;

class Check : public ::testing::Test {
 protected:
  /// Checks habits.py with these arguments, and saves the scenario.
  int check(const std::string& arguments) {
    fs::copy_file(source_path("tests/probe/habits.py"), sandbox.path() / "habits.py");
    const Finished finished =
        sandbox.run(split("gradgate check --set steps=2 --save gate.yaml -- python habits.py " + arguments, ' '));
    output = finished.output;
    return finished.status;
  }

  Sandbox sandbox;
  std::string output;
};

TEST_F(Check, LearnsAGlobalAccumulationAndAGlobalBatch) {
  ASSERT_EQ(check("--batch {micro_batch} --accum {accumulation} --divides accum_by_ranks,batch_by_ranks"), 0) << output;
  EXPECT_THAT(output, AllOf(HasSubstr("divides its accumulation among the ranks"), HasSubstr("for all ranks together"),
                            HasSubstr("4 passed")));
  EXPECT_THAT(sandbox.read("gate.yaml"), HasSubstr("--batch {pass_batch} --accum {all_passes}"));
}

TEST_F(Check, FindsOwnRanksAndTradesThemForAccumulation) {
  ASSERT_EQ(check("--accum {accumulation} --spawn {world_size}"), 0) << output;
  EXPECT_THAT(output, AllOf(HasSubstr("starts its own ranks"), HasSubstr("compared with 1 rank × 2")));
  const Json cell = sandbox.json("gradgate-out/report.json")["cells"][0];
  EXPECT_THAT(cell["reference_command"], HasSubstr("--accum 2 --spawn 1"));
  EXPECT_EQ(cell["looks"].size(), 1U);
}

TEST_F(Check, GatesAScriptThatTakesNoOption) {
  ASSERT_EQ(check("--divides [nothing,at_all]"), 0) << output;
  EXPECT_THAT(sandbox.read("gate.yaml"), AllOf(HasSubstr("fixed_batch: true"), HasSubstr("[nothing,at_all]")));
}

TEST_F(Check, DoesNotTakeRanksThatReadTheSameRowsForAHabit) {
  EXPECT_EQ(check("--same-rows"), 1) << output;
  EXPECT_THAT(output, HasSubstr("read the same rows"));
}

}  // namespace gradgate::testing
