#include <atomic>
#include <thread>

#include "launch/machine.hpp"

#include <gmock/gmock.h>

#include "launch/cluster.hpp"
#include "launch/launchers.hpp"
#include "support/sandbox.hpp"

namespace gradgate::testing {
namespace {

using ::testing::ElementsAre;

constexpr std::uintmax_t gibibyte = 1U << 30U;

/// The files of a machine with 64 GiB free.
class Limits : public ::testing::Test {
 protected:
  Limits() { root.write("proc/meminfo", "MemTotal: 99999999 kB\nMemAvailable:   67108864 kB\n"); }

  Sandbox root;
};

TEST_F(Limits, AreTheTightestOfTheNestedCgroupsOfVersion2) {
  root.write("proc/self/cgroup", "0::/job/step/task\n");
  root.write("proc/self/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n");
  root.write("sys/fs/cgroup/job/step/task/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/job/step/task/memory.max", "max\n");
  EXPECT_EQ(usable_cores(root.path()), usable_cores("/nowhere"));
  EXPECT_EQ(usable_memory(root.path()), 64 * gibibyte);

  root.write("sys/fs/cgroup/job/step/cpu.max", "800000 100000\n");
  root.write("sys/fs/cgroup/job/cpu.max", "50000 100000\n");
  root.write("sys/fs/cgroup/job/memory.max", "4294967296\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 1073741824\nfile 2147483648\n");
  EXPECT_EQ(usable_cores(root.path()), 1);
  EXPECT_EQ(usable_memory(root.path()), 3 * gibibyte);
}

TEST_F(Limits, AreFoundInVersion1WhereAContainerMountsOnlyItsOwnPart) {
  root.write("proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a/inner\n3:memory:/docker/a\n");
  root.write("proc/self/mountinfo",
             "31 24 0:27 /docker/a /sys/fs/cgroup/cpu,cpuacct ro master:9 - cgroup cgroup rw,cpu,cpuacct\n"
             "32 24 0:28 /docker/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n");
  for (const std::string folder : {"", "inner/"}) {
    root.write("sys/fs/cgroup/cpu,cpuacct/" + folder + "cpu.cfs_quota_us", "-1\n");
    root.write("sys/fs/cgroup/cpu,cpuacct/" + folder + "cpu.cfs_period_us", "100000\n");
  }
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  EXPECT_EQ(usable_cores(root.path()), usable_cores("/nowhere"));
  EXPECT_EQ(usable_memory(root.path()), 64 * gibibyte);

  root.write("sys/fs/cgroup/cpu,cpuacct/inner/cpu.cfs_quota_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2147483648\n");
  EXPECT_EQ(usable_cores(root.path()), 1);
  EXPECT_EQ(usable_memory(root.path()), 2 * gibibyte);
}

TEST(Machine, RunsGoSideBySideOnlyIfTheirMemoryFits) {
  if (usable_cores() < 2) GTEST_SKIP() << "one core takes one run at a time anyway";
  Machine machine(0, 5 * gibibyte);
  const auto has_room = [&] { return machine.lease(1, [asked = 0]() mutable { return ++asked > 2; }) != nullptr; };
  auto first = machine.lease(1, [] { return false; });
  machine.note_peak(2 * gibibyte);
  EXPECT_TRUE(has_room());
  machine.note_peak(6 * gibibyte);
  EXPECT_FALSE(has_room());
  first.reset();
  EXPECT_TRUE(has_room()) << "a run that is too large for the machine still gets its turn";
}

TEST(Machine, ARunThatFitsGoesPastOneThatDoesNot) {
  if (usable_cores() < 2) GTEST_SKIP() << "one core has room for only one run";
  Machine machine(0, 1024 * gibibyte);
  auto first = machine.lease(1, [] { return false; });
  std::atomic<bool> waits = false;
  const std::jthread large([&](const std::stop_token& stop) {
    machine.lease(machine.slots(), [&] {
      waits = true;
      return stop.stop_requested();
    });
  });
  while (!waits) std::this_thread::yield();
  EXPECT_NE(machine.lease(1, [asked = 0]() mutable { return ++asked > 2; }), nullptr);
}

TEST(Slurm, NodesMayHaveDifferentNumbersOfTasks) {
  EXPECT_THAT(tasks_per_node("3,2"), ElementsAre(3, 2));
  EXPECT_THAT(tasks_per_node("2(x3),1,16(x2)"), ElementsAre(2, 2, 2, 1, 16, 16));
}

TEST(Slurm, GpusAreAskedForByTheTask) {
  const auto words = launcher_words({.command = {"train"}, .launcher = Launcher::srun, .world_size = 4, .gpus = 8}, "");
  EXPECT_THAT(words, ::testing::IsSupersetOf({"--gpus-per-task=2", "--gpu-bind=none"}));
}

}  // namespace
}  // namespace gradgate::testing
