#include "gated.hpp"

namespace gradgate::testing {

TEST(Frameworks, Fsdp1) {
  expect_sharded(gate_framework("fsdp1", 4, 13), {{"world_size", 3}}, "parameters", task_bytes);
}

TEST(Frameworks, TensorParallel) {
  expect_sharded(gate_framework("tensor_parallel", 4, 13), {{"world_size", 2}}, "parameters", task_bytes);
}

TEST(Frameworks, PipelineSchedules) {
  const auto gated = gate_framework("pipeline", 4, 8);
  EXPECT_THAT(gated.cell({{"scale", "off"}}).at("explanation").get<std::string>(),
              ::testing::HasSubstr("the number of micro-batches"));
}

TEST(Frameworks, ExpertsInAList) {
  const auto gated = gate_framework("experts", 1, 5, 1, {"--only", "store=list"});
  EXPECT_EQ(gated.cell({{"divide_experts", "off"}}).at("pattern"), "some_tensors");
}

TEST(Frameworks, ExpertsInOneTensor) { gate_framework("experts", 2, 2, 0, {"--only", "store=stack,dtensor"}); }

TEST(Frameworks, CutAndPackedSequences) {
  const auto gated = gate_framework("sequences", 2, 4, 2);
  for (const Json& cell : gated.cells) EXPECT_EQ(cell.at("metrics").at("samples").at("status"), "pass");
}

TEST(Frameworks, Accelerate) { gate_framework("accelerate", 8, 13); }

TEST(Frameworks, Lightning) { gate_framework("lightning", 4, 13); }

TEST(Frameworks, DeepSpeed) {
  const auto gated = gate_framework("deepspeed", 6, 13);
  expect_sharded(gated, {{"world_size", 3}, {"zero", 2}}, "gradients", task_bytes);
  expect_sharded(gated, {{"world_size", 3}, {"zero", 3}}, "parameters", task_bytes);
}

TEST(Frameworks, DeepSpeedInBf16) {
  const auto gated = gate_framework("deepspeed_bf16", 2, 13, 2);
  for (const int zero : {2, 3}) {
    const Json& cell = gated.cell({{"zero", zero}, {"average", "rows"}});
    EXPECT_EQ(cell.at("looks").back().at("kind"), "lock_step");
    EXPECT_LT(cell.at("coverage").at("scale_error").get<double>(), 0.02) << zero;
  }
}

TEST(Frameworks, DeepSpeedThroughAccelerateLaunch) {
  expect_sharded(gate_framework("deepspeed_accelerate", 2, 13), {{"zero", 3}}, "parameters", task_bytes);
}

TEST(Frameworks, ADeepSpeedThatAccelerateLeavesOutDoesNotPass) {
  const Sandbox sandbox;
  const Gated gated(sandbox, source_path("scenarios/frameworks/accelerate.yaml"),
                    {"--only", "world_size=2,accumulation=1,mixed_precision=no"},
                    {{"ACCELERATE_USE_DEEPSPEED", "true"}, {"ACCELERATE_USE_CPU", "true"}, {"DS_ACCELERATOR", "cpu"}});
  EXPECT_EQ(gated.finished.status, 3);
  EXPECT_THAT(gated.cells.at(0).at("explanation").get<std::string>(), ::testing::HasSubstr("runs plain DDP"));
}

TEST(Frameworks, APretrainedModelUnderFsdpAndZero3) { gate_framework("pretrained", 2, 21); }

TEST(Frameworks, LoraWithCheckpointingUnderZero3) { gate_framework("lora", 3, 10); }

TEST(Frameworks, RayTrain) {
  const Sandbox sandbox;
  const auto isolated = sandbox.run({"unshare", "--map-root-user", "--net", "ip", "link", "set", "lo", "up"});
  if (isolated.status != 0)
    GTEST_SKIP() << "Ray runs only in a network namespace, and none can be made: " << isolated.output;
  gate_framework("ray", 1, 13);
}

}  // namespace gradgate::testing
