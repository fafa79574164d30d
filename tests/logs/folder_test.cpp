#include "samples.hpp"
#include "support/sandbox.hpp"

namespace gradgate::testing {
namespace {

std::string state_at(int step, int planned) {
  return fmt::format(R"({{"global_step": {0}, "log_history": [{{"loss": 2.5, "step": {0}}}], "max_steps": {1}}})", step,
                     planned);
}

TEST(Folder, TheLastCheckpointIsTheOneWithTheHighestNumber) {
  const Sandbox sandbox;
  sandbox.write("run/checkpoint-9/trainer_state.json", state_at(9, 10));
  const auto last = sandbox.write("run/checkpoint-10/trainer_state.json", state_at(10, 10));
  EXPECT_EQ(find_known_log(sandbox.path()), last);
  const auto final = sandbox.write("run/trainer_state.json", state_at(10, 10));
  EXPECT_EQ(find_known_log(sandbox.path()), final);
}

TEST(Folder, AnEarlyCheckpointYieldsToTheConsole) {
  const Sandbox sandbox;
  sandbox.write("checkpoint-8/trainer_state.json", state_at(8, 10));
  EXPECT_EQ(find_known_log(sandbox.path()), std::nullopt);
  EXPECT_THAT(read_log(sandbox.path()).notes, Contains("it was saved at step 8 of 10"));
  sandbox.write("stdout.log", "step 10 loss 2\n");
  EXPECT_EQ(shown(read_log(sandbox.path())), "10=2");
}

TEST(Folder, SettingsSummariesAndDataAreNoLog) {
  const Sandbox sandbox;
  sandbox.write("config.json", R"({"lr": 0.1, "steps": 10, "loss": "custom"})");
  sandbox.write("train_results.json", R"({"epoch": 1, "train_loss": 2.5, "train_runtime": 3})");
  sandbox.write("data.jsonl", "{\"text\": broken\n{}\n");
  EXPECT_EQ(find_known_log(sandbox.path()), std::nullopt);
  EXPECT_EQ(find_known_log(sandbox.path() / "absent"), std::nullopt);
  const auto log = sandbox.write("history.csv", "step,loss\n1,2\n2,1\n");
  EXPECT_EQ(find_known_log(sandbox.path()), log);
}

TEST(Folder, EventFilesOfOneFolderAreOneRun) {
  const Sandbox sandbox;
  sandbox.write("tb/events.out.tfevents.100.host.1.9", event(1, "loss", 9) + event(2, "loss", 8) + event(3, "loss", 7));
  sandbox.write("tb/events.out.tfevents.100.host.1.10", event(3, "loss", 7.5) + event(4, "loss", 6));
  sandbox.write("tb/hparams/events.out.tfevents.100.host", event(0, "hp_metric", -1));
  EXPECT_EQ(shown(read_log(sandbox.path())), "1=9 2=8 3=7.5 4=6");
}

TEST(Folder, OfSeveralRanksTheFirstIsRead) {
  const Sandbox sandbox;
  sandbox.write("rank_10/events.out.tfevents.1.host", event(1, "loss", 8));
  sandbox.write("rank_2/events.out.tfevents.1.host", event(1, "loss", 9));
  EXPECT_EQ(shown(read_log(sandbox.path())), "1=9");
}

TEST(Folder, MlflowKeepsAFileAMetric) {
  const Sandbox sandbox;
  sandbox.write("0/abc/metrics/train/loss", "1700000000000 2.5 1\n1700000000100 2.25 2\n");
  sandbox.write("0/abc/metrics/grad_norm", "1700000000000 0.5 1\n1700000000100 0.25 2\n");
  sandbox.write("0/abc/metrics/accuracy", "1700000000000 0.1 1\n");
  const Log log = read_log(sandbox.path());
  EXPECT_EQ(log.format, "MLflow");
  EXPECT_EQ(shown(log), "1=2.5 2=2.25");
  EXPECT_EQ(shown(log, "grad_norm"), "1=0.5 2=0.25");
  EXPECT_EQ(shown(read_log(sandbox.path() / "0/abc/metrics/accuracy")), "none");
}

TEST(Folder, SeveralRunsAreRefusedByName) {
  const Sandbox sandbox;
  sandbox.write("version_0/metrics.csv", "step,loss\n1,2\n");
  sandbox.write("version_1/metrics.csv", "step,loss\n1,3\n");
  EXPECT_THAT([&] { read_log(find_known_log(sandbox.path()).value_or("")); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("version_0/metrics.csv, version_1/metrics.csv")));
}

TEST(Folder, AFileOverTheLimitIsRefusedUnread) {
  const Sandbox sandbox;
  const auto path = sandbox.write("huge.csv", "step,loss\n");
  fs::resize_file(path, std::uintmax_t{3} << 30);
  EXPECT_THAT([&] { read_log(path); }, ::testing::ThrowsMessage<InputError>(HasSubstr("limit of 2 GiB")));
}

}  // namespace
}  // namespace gradgate::testing
