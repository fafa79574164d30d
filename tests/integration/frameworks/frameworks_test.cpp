#include "gated.hpp"

namespace gradgate::testing {

TEST(Frameworks, Fsdp1) { gate_framework("fsdp1", 4, 13); }

TEST(Frameworks, TensorParallel) { gate_framework("tensor_parallel", 4, 13); }

TEST(Frameworks, Accelerate) { gate_framework("accelerate", 8, 13); }

TEST(Frameworks, Lightning) { gate_framework("lightning", 4, 13); }

TEST(Frameworks, DeepSpeed) { gate_framework("deepspeed", 6, 13); }

TEST(Frameworks, DeepSpeedInBf16) { gate_framework("deepspeed_bf16", 2, 13); }

TEST(Frameworks, DeepSpeedThroughAccelerateLaunch) { gate_framework("deepspeed_accelerate", 2, 13); }

TEST(Frameworks, LoraWithCheckpointingUnderZero3) { gate_framework("lora", 3, 10); }

TEST(Frameworks, RayTrain) {
  const Sandbox sandbox;
  const auto isolated = sandbox.run({"unshare", "--map-root-user", "--net", "ip", "link", "set", "lo", "up"});
  if (isolated.status != 0)
    GTEST_SKIP() << "Ray runs only in a network namespace, and none can be made: " << isolated.output;
  gate_framework("ray", 1, 13);
}

}  // namespace gradgate::testing
