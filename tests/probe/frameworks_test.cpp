#include "gated.hpp"

namespace gradgate::testing {

TEST(Frameworks, Ddp) { gate_framework("ddp", 6, 13); }

TEST(Frameworks, Fsdp2) {
  expect_sharded(gate_framework("fsdp2", 6, 13), {{"world_size", 2}}, "parameters", task_bytes);
}

TEST(Frameworks, TransformersTrainer) { gate_framework("transformers", 12, 21); }

}  // namespace gradgate::testing
