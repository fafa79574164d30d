#include "planted.hpp"

namespace gradgate::testing {

TEST(Line, IsFoundBetweenLayoutsThoughTheirPaddingDiffers) {
  using ::testing::HasSubstr;
  const Planted cells({{"means", "summed / count", "summed / (labels != -100).sum()"},
                       {"hook", "return x + self.down(hidden)",
                        "hidden.register_hook(lambda g: g * world)\n        return x + self.down(hidden)"}},
                      between_layouts);
  EXPECT_EQ(cells.named("means"), "values, certain");
  EXPECT_EQ(cells.named("hook"), "gradient, certain");
  EXPECT_THAT(cells["means"].at("explanation"), HasSubstr("the loss is divided wrongly"));
  EXPECT_THAT(cells.output(), HasSubstr("2 ranks, 2 micro-batches against one device"));
  EXPECT_THAT(cells.output(), HasSubstr(fmt::format("::error file=means/train.py,line={},", cells.line_of("means"))));
}

TEST(Line, IsFoundBetweenProgramsWithNoWordOfRanks) {
  const Planted cells({{"rates", "100.0 **", "1000.0 **"},
                       {"order", "(shares @ v).transpose(1, 2)", "(shares @ v).reshape(len(x), -1, 3, 8)"},
                       {"detach", "return x + self", "x = x.detach()\n        return x + self"},
                       {"clip", "parameters(), 0.5)", "parameters(), 0.25)"},
                       {"option", "momentum=0.9", "momentum=0.8"}},
                      between_programs);
  EXPECT_EQ(cells.named("rates"), "values, certain");
  EXPECT_THAT(cells["rates"].at("explanation"), ::testing::HasSubstr("the argument `x` that it gives `blocks.0`"));
  EXPECT_EQ(cells.named("order"), "left_out, certain");
  EXPECT_EQ(cells.named("detach"), "cut, certain");
  EXPECT_EQ(cells.named("clip"), "update, certain");
  EXPECT_EQ(cells.named("option"), "optimizer");
  EXPECT_THAT(cells.output(), ::testing::Not(::testing::ContainsRegex("rank|shard|padding")));
}

}  // namespace gradgate::testing
