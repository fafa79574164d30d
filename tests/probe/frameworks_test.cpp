#include "gated.hpp"

namespace gradgate::testing {

TEST(Frameworks, Ddp) { gate_framework("ddp", 6, 13); }

TEST(Frameworks, Fsdp2) { gate_framework("fsdp2", 6, 13); }

TEST(Frameworks, TransformersTrainer) { gate_framework("transformers", 12, 21); }

}  // namespace gradgate::testing
