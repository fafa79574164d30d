#include <gmock/gmock.h>

#include "common/text.hpp"
#include "subjects.hpp"

namespace gradgate::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Package : public ::testing::Test {
 protected:
  void SetUp() override {
    write_ddp_script(box);
    box.write("ddp.gradgate.yaml",
              "version: 1\nname: ddp\nsubject:\n  command: python train.py --bug {bug}\n"
              "params: {world_size: 2}\ngrid: {bug: [none, sum]}\n");
    box.write("builtin.yaml", "version: 1\nsubject: builtin\nparams: {steps: 2}\ngrid: {world_size: [2]}\n");
  }

  /// Runs shell lines. They see none of the checkout's programs unless they ask.
  [[nodiscard]] Finished shell(const std::string& lines) const {
    std::string path;
    for (const auto& folder : split(environment_variable("PATH"), ':')) {
      if (fs::exists(fs::path(folder) / "gradgate") || fs::exists(fs::path(folder) / "gradgate-trainer")) continue;
      path += (path.empty() ? "" : ":") + folder;
    }
    return box.run({"sh", "-ec", lines},
                   {{"PATH", path}, {"CHECKOUT", GRADGATE_SOURCE_DIR}, {"BUILD", GRADGATE_BINARY_DIR}});
  }

  /// Commits the checkout's files, as they are now, to a new repository; makes an environment with PyTorch in reach;
  /// runs `pip_lines`; and removes every source and build folder.
  [[nodiscard]] Finished install_with_pip(const std::string& pip_lines) const {
    // pip sees only the system's programs, and a cache for the compiler that it fetches.
    return shell(fmt::format(R"(
      export TMPDIR=$(mktemp -d) CXXFLAGS=-fpch-preprocess CMAKE_CXX_COMPILER_LAUNCHER=$(command -v ccache) SKBUILD_BUILD_DIR=build
      export CCACHE_BASEDIR=$TMPDIR CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
      export CMAKE_BUILD_PARALLEL_LEVEL=2 SOURCE=$TMPDIR/gradgate
      trap 'rm -rf "$TMPDIR"' EXIT
      git init -q "$SOURCE"
      git -C "$SOURCE" --work-tree "$CHECKOUT" add --all
      git -C "$SOURCE" -c user.name=test -c user.email=test@example.invalid commit -qm copy
      git -C "$SOURCE" reset -q --hard
      python -m venv --system-site-packages venv
      unset CONDA_PREFIX CMAKE_PREFIX_PATH CXX
      PATH=/usr/bin:/bin
      {})",
                             pip_lines));
  }

  void expect_gated(const Finished& ran) const {
    ASSERT_EQ(ran.status, 1) << ran.output;
    ASSERT_THAT(ran.output, HasSubstr("1 failed, 1 passed"));
    const Json cells = box.json("gradgate-out/report.json")["cells"];
    EXPECT_EQ(cells[0]["verdict"], "pass") << ran.output;
    EXPECT_EQ(cells[0]["metrics"]["gradients"]["steps_compared"], 3) << "the probe must have run";
    EXPECT_EQ(cells[1]["verdict"], "mismatch") << ran.output;
    EXPECT_TRUE(contains(box.read("gradgate-out/report.html"), "plotly.js v"));
  }

  Sandbox box;
};

TEST_F(Package, TheWheelStandsAlone) {
  const auto installed = install_with_pip(R"(venv/bin/python -m pip wheel --wheel-dir dist "$SOURCE"
                                             venv/bin/python -m pip install --no-index dist/gradgate-*-py3-none-manylinux_2_28_*.whl)");
  ASSERT_EQ(installed.status, 0) << installed.output;
  expect_gated(shell(". venv/bin/activate; gradgate run ddp.gradgate.yaml"));

  const auto audit = shell("python -m auditwheel show dist/*.whl | tr '\\n' ' '");
  EXPECT_THAT(audit.output, ::testing::ContainsRegex("following +platform +tag: +\"manylinux_2_(17|2[0-8])_"));
  EXPECT_THAT(shell("readelf --dynamic venv/bin/gradgate").output, AllOf(HasSubstr("NEEDED"), Not(HasSubstr("PATH"))));
  EXPECT_EQ(shell("venv/bin/gradgate --version").output, "gradgate " GRADGATE_VERSION "\n");
  EXPECT_THAT(shell("venv/bin/python -c 'import gradgate; gradgate.record(\"x\", 1); print(gradgate.__file__)'").output,
              AllOf(HasSubstr("/venv/lib/"), Not(HasSubstr("Error"))));
  EXPECT_THAT(shell("venv/bin/python -m pytest").output, HasSubstr("1 failed, 1 passed"));
  const auto builtin = shell("venv/bin/gradgate run builtin.yaml");
  EXPECT_EQ(builtin.status, 2);
  EXPECT_THAT(builtin.output, AllOf(HasSubstr("gradgate-trainer"), HasSubstr("./dev run")));
  const auto left = shell(R"(venv/bin/python -m pip uninstall -qy gradgate 2>/dev/null
                             find venv -path '*gradgate*' -type f ! -name '*-pytest-*.pyc')");
  EXPECT_EQ(left.output, "") << "pip must remove all but the files that pytest has compiled";
}

TEST_F(Package, AGitUrlInstalls) {
  const auto installed = install_with_pip(R"(venv/bin/python -m pip install "git+file://$SOURCE")");
  ASSERT_EQ(installed.status, 0) << installed.output;
  expect_gated(shell(". venv/bin/activate; gradgate run ddp.gradgate.yaml"));
}

TEST_F(Package, TheInstalledTreeCanBeMoved) {
  if (const auto tried = shell("unshare --map-root-user --mount true"); tried.status != 0) {
    GTEST_SKIP() << "hiding the build folder needs a mount namespace: " << tried.output;
  }
  const auto installed = shell(R"(cmake --install "$BUILD" --prefix "$PWD/first"; mv first moved)");
  ASSERT_EQ(installed.status, 0) << installed.output;
  // Other tests are using the build folder, so it is hidden from these commands alone.
  const auto without_checkout = [&](const std::string& command) {
    return shell(fmt::format(R"(unshare --map-root-user --mount sh -ec '
        for folder in "$BUILD" "$CHECKOUT/harness" "$CHECKOUT/scenarios"; do mount -t tmpfs tmpfs "$folder"; done
        PATH=$PWD/moved/bin:$PATH; {}')",
                             command));
  };
  expect_gated(without_checkout("gradgate run ddp.gradgate.yaml"));
  EXPECT_TRUE(fs::exists(box.path() / "moved/share/gradgate/schemas/report.schema.json"));
  EXPECT_TRUE(fs::exists(box.path() / "moved/share/gradgate/schemas/scenario.schema.json"));

  // A stand-in for LibTorch's target: tests/trainer compiles against the real one.
  box.write("user/CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.25)\nproject(user CXX)\nadd_library(torch INTERFACE)\n"
            "find_package(gradgate 0.1 REQUIRED)\nget_target_property(sources gradgate::recorder SOURCES)\n"
            "message(STATUS \"${sources}\")\n");
  const auto found = without_checkout("cmake -S user -B user/build -G Ninja -DCMAKE_CXX_COMPILER=" GRADGATE_COMPILER);
  EXPECT_EQ(found.status, 0) << found.output;
  EXPECT_THAT(found.output, HasSubstr("moved/share/gradgate/recorder/recorder.cpp"));

  if (!has_trainer()) return;
  const auto quickstart = without_checkout(
      "gradgate run moved/share/gradgate/scenarios/quickstart.yaml --only "
      "world_size=2,accumulation=2,loss=model,zero=1");
  EXPECT_EQ(quickstart.status, 0) << quickstart.output;
}

}  // namespace
}  // namespace gradgate::testing
