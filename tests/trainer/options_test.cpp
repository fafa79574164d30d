#include "options/builtin.hpp"
#include "options/parse.hpp"
#include "trainer_test.hpp"

namespace gradgate::testing {
namespace {

std::string problem_with(const char* name, const Json& value) {
  return builtin::value_problem(name, value).value_or("");
}
std::string reason_for(const Json& params) { return builtin::skip_reason(params).value_or(""); }

TEST(BuiltinOptions, TheDefaultsAreTheReference) {
  EXPECT_TRUE(builtin::parse_options(builtin::default_params()).is_reference());
  EXPECT_EQ(with(builtin::default_params(), builtin::reference_params()), builtin::default_params());
  EXPECT_FALSE(builtin::parse_options({{"checkpointing", "on"}}).is_reference());
  EXPECT_TRUE(builtin::parse_options({{"checkpointing", "no"}}).is_reference());
}

TEST(BuiltinOptions, ABadValueComesWithItsFix) {
  EXPECT_THAT(problem_with("zero", 4), HasSubstr("from 0 to 3"));
  EXPECT_THAT(problem_with("steps", 2.5), HasSubstr("whole number"));
  EXPECT_THAT(problem_with("learning_rate", "fast"), HasSubstr("must be a number"));
  EXPECT_THAT(problem_with("lora", "maybe"), HasSubstr("true or false"));
  EXPECT_THAT(problem_with("fault", "mean_of_mean"), HasSubstr("did you mean `mean_of_means`"));
  EXPECT_THAT(problem_with("acumulation", 2), HasSubstr("did you mean `accumulation`"));
  EXPECT_THAT(problem_with("text_file", "/no/such/file"), HasSubstr("must name a file"));
}

TEST(BuiltinOptions, ASenselessCombinationHasAReason) {
  EXPECT_THAT(reason_for({{"world_size", 3}, {"tensor_parallel", 3}}), HasSubstr("4 heads"));
  EXPECT_THAT(reason_for({{"world_size", 4}, {"pipeline_parallel", 4}}), HasSubstr("2 layers"));
  EXPECT_THAT(reason_for({{"sequence_parallel", true}}), HasSubstr("needs tensor_parallel"));
  EXPECT_THAT(reason_for({{"backend", "nccl"}}), HasSubstr("needs device cuda"));
  EXPECT_THAT(reason_for({{"resume_at", 10}}), HasSubstr("leaves none"));
  EXPECT_THAT(reason_for({{"resume_at", 2}, {"resume_world_size", 2}}), HasSubstr("more than the run's 1"));
  EXPECT_THAT(reason_for({{"world_size", 6}, {"resume_at", 2}, {"resume_world_size", 5}}),
              HasSubstr("global_batch 48"));
}

TEST(BuiltinOptions, OnlyNcclNeedsAGpuForEachRank) {
  EXPECT_EQ(builtin::gpus_needed({{"world_size", 4}}), 0);
  EXPECT_EQ(builtin::gpus_needed({{"world_size", 4}, {"device", "cuda"}}), 1);
  EXPECT_EQ(builtin::gpus_needed({{"world_size", 4}, {"device", "cuda"}, {"backend", "nccl"}}), 4);
}

TEST(BuiltinOptions, EveryFaultHasAnExampleThatCanRun) {
  EXPECT_EQ(builtin::faults().size(), 32);
  for (const builtin::Fault& fault : builtin::faults()) EXPECT_EQ(reason_for(fault.example), "") << fault.name;
}

TEST(BuiltinOptions, TheManualNamesEveryParameter) {
  const std::string manual = read_file(source_path("docs/reference/builtin-trainer.md"));
  const Json defaults = builtin::default_params();
  for (const auto& [name, value] : defaults.items())
    EXPECT_NE(manual.find('`' + name + '`'), std::string::npos) << name;
}

}  // namespace
}  // namespace gradgate::testing
