#include <numbers>

#include "runs.hpp"

namespace gradgate::testing {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class OptimizerOptions : public Comparison {
 protected:
  OptimizerOptions() {
    own() = due() = {{"AdamW", "Adam", {{"lr", 0.1}, {"weight_decay", 0.1}}, {"up.weight", "down.weight"}},
                     {"AdamW", "Adam", {{"lr", 0.1}, {"weight_decay", 0}}, {"norm.weight"}}};
  }

  std::vector<OptimizerGroup>& own() { return candidate.trace.ranks[0].facts.options; }
  std::vector<OptimizerGroup>& due() { return reference.trace.ranks[0].facts.options; }

  /// After a warm-up. Beyond its end it rises again, as torch's does.
  static void cosine(OptimizerGroup& group, double length, const char* counts = "steps") {
    group.schedule = counts;
    for (int power = 0; power < 200; ++power) {
      const double step = std::round(std::pow(1.05, power));
      group.rates[std::llround(step)] = std::min(step / 20, 1.0) * (1 + std::cos(std::numbers::pi * step / length));
    }
  }
};

TEST_F(OptimizerOptions, AreComparedTensorByTensorHoweverTheyAreGrouped) {
  std::ranges::reverse(own());
  own()[0].optimizer = "FusedAdam";
  own()[0].options["bias_correction"] = 1;
  EXPECT_EQ(verdict().metrics.at("options").tensors_compared, 3);
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  EXPECT_THAT(judgement.left_out, IsEmpty());

  own()[0].tensors.emplace_back("down.weight");
  own()[1].tensors.pop_back();
  EXPECT_THAT(verdict().explanation, HasSubstr("`weight_decay` is 0 for `down.weight`, and 0.1 in the reference"));
  criteria.thresholds[metric::options] = {Threshold::Kind::off};
  EXPECT_EQ(verdict().verdict, Verdict::pass);
}

TEST_F(OptimizerOptions, OneThatActsLateIsDatedWhereTheWeightsPart) {
  own()[0].options["weight_decay"] = 0.5;
  EXPECT_EQ(verdict().first_divergence.value().step, 1);
  add(candidate.trace.steps[2].parameters["up.weight"], random_tensor(99, 1), 1);
  const CellReport cell = verdict();
  EXPECT_EQ(cell.pattern, Pattern::options);
  EXPECT_EQ(cell.first_divergence.value().step, 2);
}

TEST_F(OptimizerOptions, OnlyKindsThatAreKnownCanDiffer) {
  own()[0].optimizer = own()[0].kind = "RAdam";
  EXPECT_THAT(verdict().diagnosis.value().clues, ElementsAre(Clue::other_optimizer));
  own()[0].kind.clear();
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  EXPECT_THAT(judgement.left_out, ElementsAre(About(Topic::unknown_optimizer)));
}

TEST_F(OptimizerOptions, OneGroupOfFlatShardsStandsForEveryTensor) {
  own().resize(1);
  own()[0].tensors.clear();
  EXPECT_THAT(verdict().diagnosis.value().tensors, ElementsAre("norm.weight"));
}

TEST_F(OptimizerOptions, AScheduleMayBeRoundedOtherwiseButNotHaveAnotherLength) {
  cosine(due()[0], 1000);
  for (const double length : {970, 1000, 1030}) {
    cosine(own()[0], length);
    EXPECT_EQ(verdict().verdict, Verdict::pass) << length;
  }
  for (const double length : {500, 875, 1150, 2000}) {
    cosine(own()[0], length);
    EXPECT_EQ(verdict().pattern, Pattern::schedule) << length;
  }
  criteria.thresholds[metric::learning_rate] = {Threshold::Kind::off};
  EXPECT_EQ(verdict().verdict, Verdict::pass);
}

TEST_F(OptimizerOptions, AScheduleThatOnlyOneRunShowsIsLeftOutUnlessTheOtherNeverStepsIt) {
  cosine(due()[0], 1000);
  EXPECT_EQ(verdict().verdict, Verdict::pass);
  EXPECT_THAT(judgement.left_out, ElementsAre(About(Topic::rates_ahead, 4)));
  cosine(own()[0], 1000, "calls_to_come");
  EXPECT_THAT(verdict().diagnosis.value().clues, ElementsAre(Clue::scheduler_idle));
  cosine(own()[0], 10, "calls_to_come");
  EXPECT_EQ(verdict().verdict, Verdict::pass) << "it may count epochs";
}

}  // namespace gradgate::testing
