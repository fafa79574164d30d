// What every back end must do. All ranks run every test, under mpirun.

#include <ATen/ATen.h>
#include <gtest/gtest.h>

#include "comm/world.hpp"

namespace gradgate::builtin {
namespace {

const World* the_world = nullptr;

template <typename Action>
std::string failure_of(Action action) {
  try {
    action();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no failure";
}

/// The parameter is `BACKEND_DEVICE`.
class Contract : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (size < 2) GTEST_SKIP() << "this needs two ranks or more";
    if (GetParam().ends_with("cpu")) return;
    if (const auto problem = prepare_gpus(*the_world, backend, Seconds(60))) GTEST_SKIP() << *problem;
    device = gpu_of(*the_world);
  }

  Transport transport(double timeout = 60) { return {*the_world, backend, device, Seconds(timeout), recorder}; }
  Communicator everyone() { return transport().first_ranks("contract", size); }

  /// Small whole numbers, which every type holds and adds exactly.
  [[nodiscard]] Tensor values_of(int owner, at::ScalarType type = at::kFloat, std::int64_t count = 6) const {
    return (at::arange(count) % 7 + owner).to(device, type);
  }

  const std::string backend = GetParam().substr(0, GetParam().find('_'));
  const int rank = the_world->rank();
  const int size = the_world->size();
  at::Device device = at::kCPU;
  Recorder recorder{Recorder::Settings{}};
};

TEST_P(Contract, ReducesEveryType) {
  const Communicator group = everyone();
  for (const auto type : {at::kDouble, at::kFloat, at::kHalf, at::kBFloat16, at::kLong}) {
    for (const std::int64_t count : {1, 100'003}) {
      const Tensor sum = values_of(rank, type, count);
      const Tensor largest = sum.clone();
      group.all_reduce(sum);
      group.all_reduce(largest, Reduction::max);
      EXPECT_TRUE(sum.equal(values_of(0, type, count) * size + size * (size - 1) / 2)) << type;
      EXPECT_TRUE(largest.equal(values_of(size - 1, type, count))) << type;
    }
  }
}

TEST_P(Contract, GivesAllRanksTheSameBits) {
  const Communicator group = everyone();
  const Tensor sum = (at::arange(1000, at::kFloat) * (rank + 0.37)).sin().to(device);
  group.all_reduce(sum);
  const Tensor all = group.all_gather(sum);
  for (int other = 0; other < size; ++other) EXPECT_TRUE(all[other].equal(sum));
}

TEST_P(Contract, GathersAndScattersInRankOrder) {
  const Communicator group = everyone();
  const Tensor all = group.all_gather(values_of(rank).view({2, 3}).t());
  for (int other = 0; other < size; ++other) EXPECT_TRUE(all[other].equal(values_of(other).view({2, 3}).t()));
  EXPECT_TRUE(group.reduce_scatter(all).equal(all[rank] * size));
}

TEST_P(Contract, ReducesAViewInPlace) {
  const Tensor matrix = at::ones({3, 2}, at::device(device));
  everyone().all_reduce(matrix.select(1, 0));
  EXPECT_EQ(matrix.sum().item<float>(), 3 * size + 3);
}

TEST_P(Contract, TwoRanksCanBothSendFirst) {
  constexpr std::int64_t count = 1 << 20;  // Too large for any buffer to hide a deadlock.
  const Communicator group = everyone();
  if (rank < 2) {
    const Tensor incoming = at::zeros({count}, at::device(device));
    group.exchange(values_of(rank, at::kFloat, count), incoming, 1 - rank);
    EXPECT_TRUE(incoming.equal(values_of(1 - rank, at::kFloat, count)));
  }
  group.barrier();
}

TEST_P(Contract, ASubgroupLeavesTheOthersOut) {
  if (rank != 0 && rank != size - 1) return;
  const Communicator ends = transport().group("ends", {0, size - 1});
  EXPECT_EQ(ends.rank(), rank == 0 ? 0 : 1);
  EXPECT_EQ(ends.sum(rank + 1), size + 1);
}

TEST_P(Contract, RefusesATensorOnAnotherDevice) {
  const Communicator group = everyone();
  const Tensor stray = at::empty({size}, at::device(device.is_cpu() ? at::kMeta : at::kCPU));
  const std::string where =
      c10::str(": the tensor is on ", stray.device(), ", but this group communicates on ", device);
  const int peer = (rank + 1) % size;
  EXPECT_EQ(failure_of([&] { group.all_reduce(stray); }), "all_reduce" + where);
  EXPECT_EQ(failure_of([&] { std::ignore = group.all_gather(stray); }), "all_gather" + where);
  EXPECT_EQ(failure_of([&] { std::ignore = group.reduce_scatter(stray); }), "reduce_scatter" + where);
  EXPECT_EQ(failure_of([&] { group.exchange(stray, {}, peer); }), "send" + where);
  EXPECT_EQ(failure_of([&] { group.exchange({}, stray, peer); }), "recv" + where);
}

TEST_P(Contract, GivesUpOnARankThatNeverComes) {
  const Communicator impatient = transport(device.is_cpu() ? 0.2 : 10).first_ranks("abandoned " + GetParam(), size);
  if (rank == 0) {
    EXPECT_TRUE(failure_of([&] {
                  impatient.exchange({}, values_of(0), 1);
                }).starts_with("recv: the other ranks did not answer"));
  }
  // Not on the GPU, where the abandoned call may still be waiting.
  Transport{*the_world, "mpi", at::kCPU, Seconds(60), recorder}.first_ranks("after " + GetParam(), size).barrier();
}

INSTANTIATE_TEST_SUITE_P(BackEnds, Contract, ::testing::Values("mpi_cpu", "mpi_cuda", "nccl_cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace gradgate::builtin

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  const gradgate::builtin::World world;
  gradgate::builtin::the_world = &world;
  return RUN_ALL_TESTS();
}
