#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/sandbox.hpp"
#include "trace/read_trace.hpp"

namespace gradgate::testing {

using ::testing::HasSubstr;

inline Json with(Json params, const Json& changes) {
  params.update(changes);
  return params;
}

/// A test that starts the real trainer.
class TrainerTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!has_trainer()) GTEST_SKIP() << "this build has no LibTorch or no MPI";
  }

  Finished mpirun(int ranks, const std::vector<std::string>& command) {
    std::vector<std::string> words{GRADGATE_MPIRUN, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"};
    words.insert(words.end(), {"--mca", "pml", "ob1", "--mca", "btl", "self,vader", "-n", std::to_string(ranks)});
    words.insert(words.end(), command.begin(), command.end());
    return sandbox.run(words);
  }

  /// Runs the jobs one after another in the same processes, and gives their traces.
  std::vector<Trace> train(int ranks, const std::vector<Json>& jobs, int expected_status = 0) {
    std::vector<std::string> command{"gradgate-trainer"};
    std::vector<fs::path> folders;
    for (const Json& params : jobs) {
      const std::string name = fmt::format("job-{}", jobs_run_++);
      const std::string folder = folders.emplace_back(sandbox.path() / name);
      const Json job{{"params", with({{"world_size", ranks}}, params)}, {"trace", folder}, {"out", folder}};
      command.push_back(sandbox.write(name + ".json", job.dump()));
    }
    const Finished run = mpirun(ranks, command);
    EXPECT_EQ(run.status, expected_status) << run.output;
    std::vector<Trace> traces;
    traces.reserve(folders.size());
    for (const fs::path& folder : folders) traces.push_back(read_trace(folder));
    return traces;
  }

  Sandbox sandbox;

 private:
  int jobs_run_ = 0;
};

}  // namespace gradgate::testing
