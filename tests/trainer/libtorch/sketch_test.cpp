#include "gradgate/sketch.hpp"

#include <ATen/ATen.h>
#include <gtest/gtest.h>

namespace gradgate {
namespace {

using at::Tensor;
using std::int64_t;

Tensor sketch_of(const Tensor& values, const Shard& shard = {}) {
  return at::tensor(at::ArrayRef<double>(summarize(values, shard).sketch));
}

double estimated_norm(const Tensor& sketch) { return sketch.square().mean().sqrt().item<double>(); }

/// The signs as docs/reference/trace-format.md defines them.
double bit_sign(std::uint64_t hash, int64_t bit) { return ((hash >> bit) & 1) != 0 ? -1 : 1; }
double u_sign(int64_t j, int64_t row) { return bit_sign(mix64(3 * row), j); }
double v_sign(int64_t i, int64_t column) {
  return i < 64 ? bit_sign(mix64(3 * column + 1), i) : bit_sign(mix64(3 * column + 2), i - 64);
}

/// Random shapes of one to three dimensions, the same in every run.
class SketchProperty : public ::testing::Test {
 protected:
  void SetUp() override { at::manual_seed(1); }
  int64_t below(int64_t limit) { return static_cast<int64_t>(mix64(draws_++) % limit); }
  Tensor some_tensor() {
    std::vector<int64_t> shape(1 + below(3));
    for (int64_t& size : shape) size = 2 + below(shape.size() == 3 ? 20 : 300);
    return at::randn(shape, at::kDouble);
  }

 private:
  std::uint64_t draws_ = 0;
};

TEST_F(SketchProperty, FollowsTheTraceFormat) {
  EXPECT_EQ(mix64(0), 0xe220a8397b1dcdaf);
  for (const Tensor& x : {at::randn({5, 3, 50}), at::randn({131}), at::randn({}), at::randn({9, 4}).t()}) {
    const Tensor matrix = x.reshape({x.dim() < 2 ? 1 : x.size(0), -1}).to(at::kDouble);
    const auto values = matrix.accessor<double, 2>();
    const TensorSummary summary = summarize(x);
    EXPECT_NEAR(summary.norm, matrix.norm().item<double>(), 1e-12);
    for (int i = 0; i < 128; ++i) {
      double expected = 0;
      for (int64_t r = 0; r < matrix.size(0); ++r) {
        for (int64_t c = 0; c < matrix.size(1); ++c) expected += u_sign(i / 8, r) * values[r][c] * v_sign(i, c);
      }
      EXPECT_NEAR(summary.sketch[i], expected, 1e-12);
    }
  }
}

TEST_F(SketchProperty, EstimatesAnErrorWithinAFactorOfTwo) {
  for (int trial = 0; trial < 200; ++trial) {
    const Tensor x = some_tensor();
    const Tensor element = x.clone();
    element.view(-1)[below(x.numel())].add_(1e-3);
    const Tensor row = x.clone();
    row[below(x.size(0))].zero_();
    for (const Tensor& wrong : {element, row, x * 1.001, x + 1e-6, x + 1e-6 * at::randn_like(x)}) {
      const double ratio = estimated_norm(sketch_of(wrong) - sketch_of(x)) / (wrong - x).norm().item<double>();
      EXPECT_TRUE(ratio > 0.5 && ratio < 2) << ratio << " for " << x.sizes();
    }
  }
}

TEST_F(SketchProperty, ShardsAddUpToTheWhole) {
  for (int trial = 0; trial < 100; ++trial) {
    const Tensor x =
        trial == 0 ? at::randn({1100, 2001}, at::kDouble) : some_tensor();  // The first takes several chunks.
    const int64_t dim = below(x.dim());
    const int64_t cut = below(x.size(dim) + 1);
    const Tensor sum = at::zeros({128}, at::kDouble);
    for (const auto& [start, length] : {std::pair<int64_t, int64_t>{0, cut}, {cut, x.size(dim) - cut}}) {
      const Tensor box = x.narrow(dim, start, length);
      Shard shard{.shape = x.sizes().vec(), .offset = std::vector<int64_t>(x.dim()), .size = box.sizes().vec()};
      shard.offset[dim] = start;
      const int64_t middle = below(box.numel() + 1);
      for (const auto& range : {std::pair<int64_t, int64_t>{0, middle}, {middle, box.numel()}}) {
        shard.range = range;
        sum.add_(sketch_of(box.flatten().slice(0, range.first, range.second), shard));
      }
    }
    EXPECT_LT(estimated_norm(sum - sketch_of(x)), 1e-13 * x.norm().item<double>()) << x.sizes();
  }
}

TEST_F(SketchProperty, TheDigestSeesOneBit) {
  const Tensor x = at::randn({40, 40});
  const Tensor changed = x.clone();
  changed.view(at::kInt)[7][9].bitwise_xor_(1);
  EXPECT_EQ(summarize(x).digest, summarize(x.clone()).digest);
  EXPECT_NE(summarize(x).digest, summarize(changed).digest);
}

TEST_F(SketchProperty, TheNudgeFollowsTheTraceFormatInAnyLayout) {
  const Tensor x = at::randn({6, 10});
  for (const int seed : {3, 100}) {
    const Tensor whole = x.clone();
    const Tensor split = x.clone();
    nudge_values(whole, {}, 0x1p-8, seed);
    nudge_values(split.narrow(1, 0, 4), {{6, 10}, {0, 0}, {6, 4}}, 0x1p-8, seed);
    nudge_values(split.narrow(1, 4, 6), {{6, 10}, {0, 4}, {6, 6}}, 0x1p-8, seed);
    EXPECT_TRUE(split.equal(whole));
    for (int i = 0; i < 60; ++i) {
      const double factor = 1 + 0x1p-8 * u_sign(seed % 16, i / 10) * v_sign(seed, i % 10);
      EXPECT_EQ(whole.data_ptr<float>()[i], static_cast<float>(x.data_ptr<float>()[i] * factor));
    }
  }
}

}  // namespace
}  // namespace gradgate
