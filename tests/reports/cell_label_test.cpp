#include "reports/cell_label.hpp"

#include <gtest/gtest.h>

namespace gradgate::testing {
namespace {

std::string label_of(Pattern pattern, const std::string& metric, std::optional<double> ratio) {
  return cell_label({.verdict = Verdict::mismatch,
                     .first_divergence = Divergence{.step = 1, .metric = metric, .ratio = ratio},
                     .pattern = pattern});
}

TEST(CellLabel, NamesTheMetricAndHowFarOffItIs) {
  EXPECT_EQ(label_of(Pattern::loss_and_gradients_scaled, "loss", 0.50001), "loss ½");
  EXPECT_EQ(label_of(Pattern::logged_loss, "loss", 0.125), "loss 1/8");
  EXPECT_EQ(label_of(Pattern::gradients_scaled, "gradients", 4), "gradients ×4");
  EXPECT_EQ(label_of(Pattern::grad_norm, "grad_norm", 0.6123), "norm ×0.612");
  EXPECT_EQ(label_of(Pattern::own_metric, "val_mse", 1.034), "val_mse +3.4%");
  EXPECT_EQ(label_of(Pattern::replicas, "replicas", {}), "replicas differ");
}

TEST(CellLabel, GivesNoRatioThatTheEvidenceDoesNotShow) {
  EXPECT_EQ(label_of(Pattern::unknown, "gradients", 0.5), "gradients off");
  EXPECT_EQ(label_of(Pattern::grad_norm, "loss", 0.5), "norm off");
  EXPECT_EQ(cell_label({.verdict = Verdict::inconclusive, .pattern = Pattern::reference_failed}), "reference failed");
  EXPECT_EQ(cell_label({.verdict = Verdict::pass, .as_expected = true}), "");
}

}  // namespace
}  // namespace gradgate::testing
