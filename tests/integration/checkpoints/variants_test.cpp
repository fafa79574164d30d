// More cases of the scripts in tests/checkpoints, which are too slow for every run of the tests.

#include "cases.hpp"

namespace gradgate::testing {

using ::testing::HasSubstr;

TEST(Resume, GoesIntoAnotherWorldSizeAndBlamesALayoutThatFailsWithoutIt) {
  const Sandbox sandbox;
  const Gated gated = gate_cases(
      sandbox, "resumes.py", resuming("world_size: 2, habit: plain"),
      {{"none", "pass", "agrees over 10 steps"}, {"late_sum", "mismatch loss_and_gradients_scaled", "step 7"}},
      {"--resume-at", "6", "--resume-world-size", "3"});
  EXPECT_THAT(gated.cell({{"case", "none"}}).dump(), HasSubstr("resumed after step 6, with a world size of 3"));
  EXPECT_THAT(gated.cell({{"case", "late_sum"}}).dump(), HasSubstr("fails without the resume too"));
}

TEST(Resume, PinnedRowsDoNotHideALostPlace) {
  gate_cases(Sandbox(), "resumes.py", resuming("world_size: 2, resume_at: 6, habit: rows_by_layout"),
             {{"none", "pass", "which samples an epoch holds, as a resumed run is not counted"},
              {"rewinds", "mismatch resume", "due at step 6"}});
}

TEST(Resume, AGeneratorThatIsNotRestoredIsAWarning) {
  gate_cases(Sandbox(), "resumes.py", resuming("world_size: 1, resume_at: 6, habit: dropout"),
             {{"none", "pass", "does not give back the state of torch's random generator"}});
}

TEST(Resume, FollowsAScriptThatResumesByItself) {
  for (const char* habit : {"rebuilds", "restarts"}) {
    SCOPED_TRACE(habit);
    gate_cases(Sandbox(), "resumes.py",
               fmt::format(R"(subject: {{command: "python resumes.py {{out}} {{micro_batch}} {{case}} {{habit}}"}}
reference: {{params: {{case: none, habit: plain}}}}
params: {{global_batch: 12, habit: {}}})",
                           habit),
               {{"none", "pass", "agrees over 10 steps"}, {"rewinds", "mismatch resume", "due at step 6"}});
  }
}

TEST(Saved, EveryFormatPassesAndNoCodeInAFileRuns) {
  const Sandbox sandbox;
  std::vector<Case> cases{{"wrapped", "pass", "Save the model without its wrapper"}};
  for (const char* name : {"nested", "whole_module", "bf16", "flat", "distributed", "each_rank", "safetensors"})
    cases.push_back({name, "pass", "saved (5 tensors)"});
  gate_cases(sandbox, "saves.py", std::string(saving) + "\nreference: {params: {case: plain}}", cases,
             {"--saved", "final"});
  for (const auto& entry : fs::recursive_directory_iterator(sandbox.path()))
    EXPECT_NE(entry.path().filename(), "tripped");
}

TEST(Saved, WithNoKeyOnlyAFileThatHoldsTheReferencesWeightsCounts) {
  const Gated gated = gate_cases(Sandbox(), "saves.py", saving,
                                 {{"one_shard", "mismatch saved", "`final/model.pt` has only a part"},
                                  {"transposed", "pass", "saved (5 tensors)"},
                                  {"always_stale", "pass", "saved (5 tensors)"},
                                  {"not_weights", "pass", ""}});
  EXPECT_FALSE(gated.cell({{"case", "not_weights"}}).at("metrics").contains("saved"));
}

TEST(Saved, ACheckpointFromMidwayPassesInLockStep) {
  gate_cases(Sandbox(), "saves.py", saving, {{"midway", "pass", "saved (5 tensors)"}}, {"--lock-step", "on"});
}

TEST(Saved, ANamedFileMustBeRightWhateverTheReferenceSaves) {
  gate_cases(Sandbox(), "saves.py", saving,
             {{"always_stale", "mismatch saved", "The reference's file fails in the same way"},
              {"not_weights", "inconclusive missing_metric", "in neither run"}},
             {"--saved", "final"});
}

TEST(Buffers, ThoseThatDifferByDesignRaiseNoAlarm) {
  gate_cases(Sandbox(), "buffers.py", buffering,
             {{"batch_norm", "pass", ""},
              {"cache", "pass", "whose shape follows"},
              {"broadcast", "pass", "DDP overwrites"},
              {"each_pass", "pass", "every micro-batch moves"},
              {"observer", "pass", "buffers (1 tensor)"},
              {"late_module", "pass", "buffers (4 tensors)"},
              {"queue", "pass", "in another order"},
              {"random", "pass", "differs between two runs of the reference"}});
}

TEST(Buffers, AveragesAreFoundInModulesAndLists) {
  gate_cases(Sandbox(), "buffers.py", against("module"),
             {{"module_on_one_rank", "pass", "buffers (4 tensors)"},
              {"list", "pass", "buffers (4 tensors)"},
              {"list_too_often", "mismatch buffers", "Update the average once a step"},
              {"module_idle", "mismatch buffers", "In the candidate it never moves"}});
}

}  // namespace gradgate::testing
