#include "gradgate/recorder.hpp"

#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include "records.hpp"

namespace gradgate::testing {
namespace {

TEST(Recorder, DoesNothingOutsideTheGate) {
  Recorder recorder({.steps = 1, .nudge = 0.5});
  const at::Tensor weight = at::ones({3});
  recorder.watch("weight", weight);
  EXPECT_FALSE(recorder.active());
  EXPECT_TRUE(recorder.step());
  EXPECT_TRUE(weight.equal(at::ones({3})));
}

TEST(Recorder, NudgesATiedWeightOnceAndStopsWhenAsked) {
  const Sandbox sandbox;
  const at::Tensor weight = at::ones({4}).requires_grad_();
  {
    Recorder recorder({.folder = sandbox.path(), .steps = 2, .nudge = 0.5});
    recorder.watch("weight", weight);
    recorder.watch("tied", weight);
    (weight * 8).sum().backward();
    recorder.gradients(/*loss_scale=*/8);
    EXPECT_TRUE(recorder.step());
    EXPECT_FALSE(recorder.step(/*skipped=*/true));
  }
  EXPECT_TRUE((weight - 1).abs().equal(at::full({4}, 0.5)));
  const std::vector<Json> tensors = records_of(sandbox, "tensor");
  ASSERT_EQ(tensors.size(), 4);
  EXPECT_EQ(tensors[0]["step"], 0);
  EXPECT_EQ(tensors[1]["kind"], "gradient");
  EXPECT_EQ(tensors[1]["norm"], 2);
  EXPECT_EQ(records_of(sandbox, "step").back()["skipped"], true);
  EXPECT_EQ(records_of(sandbox, "end").size(), 1);
}

TEST(Recorder, WritesAnyNameAndNumberAsJson) {
  const Sandbox sandbox;
  const std::string name = "a \"b\"\\\n\x01 é";
  Recorder({.folder = sandbox.path()}).scalar(name, -std::numeric_limits<double>::infinity());
  EXPECT_EQ(records_of(sandbox, "scalar").at(0)["name"], name);
  EXPECT_EQ(records_of(sandbox, "scalar").at(0)["value"], "-inf");
}

TEST(Recorder, ASampleIsTheSameWhateverItsPadding) {
  const Sandbox sandbox;
  Recorder({.folder = sandbox.path()}).samples(at::tensor({5, 6, 0, 0, 5, 6, 6, 5, 0, 0, 0, 0}).view({4, 3}), 0);
  const Json rows = records_of(sandbox, "samples").at(0)["rows"];
  ASSERT_EQ(rows.size(), 3);
  EXPECT_EQ(rows[0], rows[1]);
  EXPECT_NE(rows[0], rows[2]);
}

TEST(Recorder, ItsOwnFailureIsNotTheTrainings) {
  const Sandbox sandbox;
  Recorder({.folder = sandbox.path()}).gradient("weight", at::ones({3}), {.shape = {2, 2}});
  EXPECT_EQ(records_of(sandbox, "probe_error").at(0)["message"],
            "recording weight: the number of values is not that of their shard");
}

TEST(Recorder, AnExceptionIsNoEnd) {
  const Sandbox sandbox;
  const auto fail = [&] {
    const Recorder recorder({.folder = sandbox.path()});
    throw std::runtime_error("the training failed");
  };
  EXPECT_THROW(fail(), std::runtime_error);
  EXPECT_TRUE(records_of(sandbox, "end").empty());
}

}  // namespace
}  // namespace gradgate::testing
