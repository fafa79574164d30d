#include <numbers>

#include "runs.hpp"

namespace gradgate::testing {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// A pinned look at a model whose `up.weight` starts as a test says. The reference's is drawn, unless a test loads it.
class OwnWeights : public Comparison {
 protected:
  using Values = std::vector<double>;

  OwnWeights() {
    criteria.can_rerun = true;
    criteria.pin.from_start = {Pin::weights};
    candidate.trace.ranks[0].facts.pinned = {"weights"};
    reseeded.trace.ranks[0].facts.reseeded = true;
  }

  Values draw(double spread = 1, std::size_t count = 1024) {
    Values values(count);
    for (double& value : values) value = spread * std::normal_distribution()(random);
    return values;
  }

  static Moments moments_of(const Values& values) {
    const auto mean_of = [&](double origin, int power) {
      double sum = 0;
      for (const double value : values) sum += std::pow(value - origin, power);
      return sum / static_cast<double>(values.size());
    };
    const double mean = mean_of(0, 1);
    const double variance = mean_of(mean, 2);
    if (!(variance > 0)) return {.mean = mean};
    return {mean, std::sqrt(variance), mean_of(mean, 4) / variance / variance, std::to_string(values[0])};
  }

  static StartPiece piece_of(const Values& own, const Values& due, const std::string& place = {}) {
    StartPiece piece{"up.weight", place, std::ssize(own), Precision::fp32};
    for (std::size_t i = 0; i < own.size(); ++i) {
      piece.changed += own[i] != due[i] ? 1 : 0;
      piece.distance = std::hypot(piece.distance, own[i] - due[i]);
      piece.norm = std::hypot(piece.norm, due[i]);
    }
    piece.own = moments_of(own);
    piece.due = moments_of(due);
    return piece;
  }

  void set(gradgate::Run& run, const Values& own) { run.trace.ranks[0].facts.start = {piece_of(own, due)}; }

  /// The clues of a cell whose weight starts so; none if it passes.
  std::vector<Clue> starting_from(const Values& own) {
    set(candidate, own);
    return clues();
  }

  std::vector<Clue> clues() {
    const auto calibration = calibrate(reference, nudged);
    const auto runs = [&](const Look& look) {
      const bool again = look.steering.reseed;
      return Evidence{{again ? &reseeded : &reference}, again ? &reseeded_candidate : &candidate};
    };
    Inquiry inquiry(criteria, runs, [&](const Evidence&) { return &calibration.value(); });
    const JudgedLook seen = decide(inquiry);
    looks = inquiry.looks().size();
    judgement = seen.judgement;
    return report_cell(seen, criteria).diagnosis.value_or(Diagnosis{}).clues;
  }

  std::mt19937 random{1};
  Values due = draw();
  gradgate::Run reseeded = made_up_run(5);
  gradgate::Run reseeded_candidate = made_up_run(6);
  std::size_t looks = 0;
};

TEST_F(OwnWeights, HealthyDrawsOfAnySizePassAndNeedNoFurtherRun) {
  for (int trial = 0; trial < 400; ++trial) {
    const std::size_t count = std::array{1, 4, 9, 64, 300}[trial % 5];
    due = draw(1, count);
    set(nudged, draw(1, count));
    ASSERT_THAT(starting_from(draw(1, count)), IsEmpty()) << trial;
    ASSERT_EQ(looks, 1U) << trial;
  }
}

TEST_F(OwnWeights, AnotherScaleOrMeanAndMemoryThatWasNeverSetAreFaults) {
  set(nudged, draw());
  EXPECT_THAT(starting_from(draw(std::numbers::sqrt2)), ElementsAre(Clue::start_drawn_otherwise));
  EXPECT_THAT(starting_from(Values(due.size())), ElementsAre(Clue::start_drawn_otherwise));
  Values shifted = draw();
  for (double& value : shifted) value += 0.5;
  EXPECT_THAT(starting_from(shifted), ElementsAre(Clue::start_drawn_otherwise));
  shifted[7] = std::nan("");
  EXPECT_THAT(starting_from(shifted), ElementsAre(Clue::start_never_set));
  criteria.thresholds[metric::start] = {Threshold::Kind::off};
  EXPECT_THAT(clues(), IsEmpty());
}

TEST_F(OwnWeights, OnlyARunUnderAnotherSeedTellsASeededDrawFromALoadedWeight) {
  set(nudged, due);
  EXPECT_THAT(starting_from(due), IsEmpty());
  EXPECT_EQ(looks, 1U);
  EXPECT_THAT(starting_from(draw()), IsEmpty());
  EXPECT_THAT(judgement.left_out, ElementsAre(About(Topic::start_unknown)));
  set(reseeded, draw());
  EXPECT_THAT(clues(), IsEmpty());
  EXPECT_THAT(judgement.left_out, IsEmpty());
  set(reseeded, due);
  EXPECT_THAT(clues(), ElementsAre(Clue::start_fixed));
  EXPECT_EQ(looks, 2U);
}

TEST_F(OwnWeights, AGeneratorOfTheScriptsOwnExcusesOnlyIfItsSeedFollowsTheLayout) {
  set(reseeded, due);
  reseeded.trace.ranks[0].facts.own_seeds = reseeded_candidate.trace.ranks[0].facts.own_seeds = {"0"};
  const Values own = draw();
  set(reseeded_candidate, own);
  EXPECT_THAT(starting_from(own), ElementsAre(Clue::start_fixed));
  reseeded_candidate.trace.ranks[0].facts.own_seeds.insert("1");
  EXPECT_THAT(clues(), IsEmpty());
  EXPECT_THAT(judgement.left_out, Contains(About(Topic::start_only_alike)));
  set(reseeded_candidate, draw());
  EXPECT_THAT(clues(), ElementsAre(Clue::start_fixed)) << "it follows the global seed, so it was never loaded";
}

TEST_F(OwnWeights, TheLoadedRowsOfAResizedEmbeddingMustStayLoaded) {
  const auto with_new_rows = [&] {
    Values values = due;
    std::ranges::copy(draw(1, 32), values.end() - 32);
    return values;
  };
  set(nudged, with_new_rows());
  EXPECT_THAT(starting_from(with_new_rows()), IsEmpty());
  EXPECT_THAT(starting_from(draw()), ElementsAre(Clue::start_partly_fixed));
}

TEST_F(OwnWeights, ShardsMayNotRepeatEachOtherUnlessTheReferencesDo) {
  set(nudged, draw());
  const Values shard = draw();
  auto& pieces = candidate.trace.ranks[0].facts.start;
  pieces = {piece_of(shard, due, "0"), piece_of(shard, draw(), "1")};
  EXPECT_THAT(clues(), ElementsAre(Clue::start_repeats));
  pieces[1] = piece_of(shard, due, "1");
  EXPECT_THAT(clues(), IsEmpty());
}

}  // namespace gradgate::testing
