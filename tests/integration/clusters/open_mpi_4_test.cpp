#include <gmock/gmock.h>

#include "common/text.hpp"
#include "subjects.hpp"

namespace gradgate::testing {
namespace {

/// Debian's Open MPI, in place of the environment's version 5.
class OpenMpi4 : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!fs::exists(mpirun) || !contains(box.run({mpirun, "--version"}).output, ") 4."))
      GTEST_SKIP() << "the system has no Open MPI 4; apt.txt lists Debian's package";
    fs::create_directory(box.path() / "bin");
    fs::create_symlink(mpirun, box.path() / "bin/mpirun");
    env["PATH"] =
        fmt::format("{}/bin:{}/bin:{}", box.path().string(), GRADGATE_BINARY_DIR, environment_variable("PATH"));
  }

  const std::string mpirun = "/usr/bin/mpirun.openmpi";
  std::map<std::string, std::string> env;
  Sandbox box;
};

TEST_F(OpenMpi4, StartsTheRanksOfAPythonScript) {
  write_ddp_script(box);
  box.write("gate.yaml", "subject: {command: python train.py, launcher: mpirun}\ngrid: {world_size: [2]}\n");
  const auto ran = box.run({"gradgate", "run", "gate.yaml"}, env);
  EXPECT_EQ(ran.status, 0) << ran.output;
}

TEST_F(OpenMpi4, PassesTheQuickstart) {
  if (!has_trainer()) GTEST_SKIP() << "the built-in trainer is not built";
  env["LD_PRELOAD"] = "/usr/lib/x86_64-linux-gnu/libmpi.so.40";  // Both versions have this interface.
  const auto ran = box.run({"gradgate", "run", source_path("scenarios/quickstart.yaml")}, env);
  EXPECT_EQ(ran.status, 0) << ran.output;
}

}  // namespace
}  // namespace gradgate::testing
