#include "options/builtin.hpp"
#include "trainer_test.hpp"

namespace gradgate::testing {
namespace {

using Training = TrainerTest;

std::vector<int> skipped_steps(const Trace& trace) {
  std::vector<int> steps;
  for (const auto& [number, step] : trace.steps) {
    if (step.skipping_ranks == 0) continue;
    EXPECT_EQ(step.skipping_ranks, trace.ranks.size());
    steps.push_back(static_cast<int>(number));
  }
  return steps;
}

TEST_F(Training, TheDefaultsLearnAndAreUneven) {
  const Trace trace = train(1, {Json::object()}).front();
  const auto& scalars = trace.ranks.front().scalars;
  EXPECT_LT(scalars.at("eval_loss").at(10), scalars.at("eval_loss").at(5));
  for (const auto& [step, norm] : scalars.at("grad_norm")) EXPECT_GT(norm, builtin::default_params()["max_grad_norm"]);
  EXPECT_LT(trace.steps.at(6).samples.size(), trace.steps.at(7).samples.size() / 2);
  EXPECT_NE(trace.steps.at(7).samples, trace.steps.at(1).samples);
}

TEST_F(Training, LoraLeavesTheBaseAlone) {
  const Trace trace = train(1, {{{"lora", true}, {"zero", 3}}}).front();
  for (const auto& [name, start] : trace.steps.at(0).parameters) {
    const bool trained = name == "tokens.weight" || name.find("lora") != std::string::npos;
    EXPECT_EQ(trace.steps.at(10).parameters.at(name).sketch != start.sketch, trained) << name;
  }
}

TEST_F(Training, AllLayoutsBackOffFromAnOverflowTogether) {
  const Json overflowing{{"precision", "fp16"}, {"loss_scale", 1 << 22}, {"loss_scale_interval", 2}};
  const std::vector<int> skipped = skipped_steps(train(1, {overflowing}).front());
  ASSERT_THAT(skipped, ::testing::Contains(1));
  ASSERT_LT(skipped.size(), 9);
  for (const Trace& trace :
       train(2, {with(overflowing, {{"zero", 2}, {"accumulation", 2}, {"resume_at", 2}, {"resume_world_size", 1}}),
                 with(overflowing, {{"pipeline_parallel", 2}})})) {
    EXPECT_EQ(skipped_steps(trace), skipped);
  }
}

TEST_F(Training, AJobDoesNotDependOnThoseBeforeIt) {
  const Json job{{"zero", 1}, {"dropout", 0.1}, {"steps", 3}};
  const auto traces =
      train(2, {job, {{"precision", "bf16"}, {"tensor_parallel", 2}, {"fault", "tp_ignore_index"}, {"seed", 1}}, job});
  ASSERT_FALSE(traces[0].steps.at(3).parameters.empty());
  for (const auto& [name, tensor] : traces[0].steps.at(3).parameters) {
    EXPECT_EQ(traces[2].steps.at(3).parameters.at(name).sketch, tensor.sketch) << name;
  }
}

TEST_F(Training, AFaultThatCannotActChangesNothing) {
  const Json alone{{"precision", "fp64"}, {"steps", 7}, {"global_batch", 4}};
  std::vector<Json> jobs{alone};
  for (const builtin::Fault& fault : builtin::faults()) {
    const Json job = with(alone, {{"fault", fault.name}});
    if (!builtin::skip_reason(job) && fault.name != "tokens_seen_counts_padding") jobs.push_back(job);
  }
  ASSERT_EQ(jobs.size(), builtin::faults().size() - 1);
  const auto traces = train(1, jobs);
  for (std::size_t i = 1; i < jobs.size(); ++i) {
    for (const auto& [name, values] : traces[0].ranks.front().scalars) {
      EXPECT_NEAR(traces[i].ranks.at(0).scalars.at(name).rbegin()->second, values.rbegin()->second, 1e-12)
          << jobs[i] << name;
    }
  }
}

TEST_F(Training, AMissingGpuIsASkip) {
  if (Json::parse(sandbox.run({"gradgate-trainer", "--about"}).output)["gpus"] != 0)
    GTEST_SKIP() << "this machine has a GPU";
  const Trace trace = train(1, {{{"device", "cuda"}, {"backend", "nccl"}}}).front();
  EXPECT_TRUE(trace.ranks.at(0).skip);
  EXPECT_EQ(trace.last_step(), 0);
}

TEST_F(Training, AFailureIsRecordedBeforeTheRankLeaves) {
  const std::string text = sandbox.write("short.txt", "too short\n");
  const Trace trace = train(1, {{{"text_file", text}}}, 1).front();
  ASSERT_TRUE(trace.ranks.at(0).error);
  EXPECT_THAT(trace.ranks[0].error.value_or(RankError{}).message, HasSubstr("lower `eval_size`"));
  EXPECT_FALSE(trace.ranks[0].ended);
}

TEST_F(Training, ACollectiveGivesUpAtItsDeadline) {
  const Trace trace = train(2, {{{"fault", "rank0_only_collective"}, {"collective_timeout", 2}}}, 1).front();
  std::string errors;
  for (const RankTrace& rank : trace.ranks) errors += rank.error.value_or(RankError{}).message;
  EXPECT_THAT(errors, HasSubstr("did not answer within 2 s"));
}

TEST_F(Training, MpiKeepsTheCommunicatorContract) {
  const Finished run = mpirun(3, {GRADGATE_BINARY_DIR "/tests/communicator_contract", "--gtest_filter=*mpi_cpu"});
  EXPECT_EQ(run.status, 0) << run.output;
  EXPECT_THAT(run.output, HasSubstr("[       OK ]"));
}

TEST_F(Training, TheGpuBackEndsKeepTheCommunicatorContract) {
  const int gpus = Json::parse(sandbox.run({"gradgate-trainer", "--about"}).output)["gpus"];
  if (gpus == 0) GTEST_SKIP() << "this needs a GPU, and a LibTorch built for CUDA";
  const Finished run = mpirun(2, {GRADGATE_BINARY_DIR "/tests/communicator_contract", "--gtest_filter=*_cuda"});
  EXPECT_EQ(run.status, 0) << run.output;
}

}  // namespace
}  // namespace gradgate::testing
