#include "common/text.hpp"

#include <gtest/gtest.h>

#include "support/sandbox.hpp"

namespace gradgate {

TEST(Text, SuggestsOnlyWhatIsNear) {
  EXPECT_EQ(suggestion("worldsize", {"loss", "world_size"}), "; did you mean `world_size`?");
  EXPECT_EQ(suggestion("accum", {"loss", "accumulation"}), "; did you mean `accumulation`?");
  EXPECT_EQ(suggestion("banana", {"loss", "world_size"}), "");
}

TEST(Text, QuotedWordsSurviveAShell) {
  const std::string word = "it's $(a) `b` \"c\"\n*";
  EXPECT_EQ(testing::Sandbox().run({"sh", "-c", "printf %s " + shell_quote(word)}).output, word);
}

}  // namespace gradgate
