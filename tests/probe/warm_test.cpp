#include <fmt/format.h>

#include "gated.hpp"

namespace gradgate::testing {
namespace {

/// Writes down how it was started, through a file that it never closes, and ends as its argument says.
constexpr const char* observer = R"(import atexit, os, signal, sys, threading, time
import own

ending = sys.argv[1]
if os.environ["RANK"] == "1":
    open(f"{ending}.warm", "w").write(str("gradgate._warm.copy" in sys.modules))
    log = open(f"{ending}.seen", "w")
    names = sorted(name for name in globals() if name.startswith("__"))
    print(__name__, __file__, __package__, names, sys.argv, sys.path, os.getcwd(), sys.stdin.read(), file=log)
    print(own.RANK, sys.modules["sitecustomize"].__file__, signal.getsignal(signal.SIGCHLD), file=log)
    atexit.register(print, "exit handler", file=log)
    threading.Thread(target=lambda: (time.sleep(0.1), print("thread", file=log))).start()
    if ending == "status":
        sys.exit(7)
    if ending == "exception":
        raise KeyError("lost")
print("step 1 loss 1.5")
)";

/// What rank 1 saw and how it ended, for each ending.
std::string observed(const Sandbox& sandbox, const std::string& program, bool cold, bool forked,
                     const std::map<std::string, std::string>& env = {}) {
  const auto scenario = sandbox.write("s.yaml", fmt::format(R"(version: 1
name: observer
subject: {{command: "python {} {{ending}}", probe: false, writable: .}}
params: {{world_size: 2}}
grid: {{ending: [return, status, exception]}}
)",
                                                            program));
  const Gated gated(sandbox, scenario, cold ? std::vector<std::string>{"--cold"} : std::vector<std::string>{}, env);
  std::string all;
  for (const std::string ending : {"return", "status", "exception"}) {
    EXPECT_EQ(sandbox.read(ending + ".warm"), forked ? "True" : "False");
    const Json& cell = gated.cell({{"ending", ending}});
    all +=
        sandbox.read(ending + ".seen") + cell.at("verdict").dump() + cell.at("ranks").back().at("ending").dump() + "\n";
  }
  return all;
}

void write_observer(const Sandbox& sandbox, const std::string& folder) {
  sandbox.write("app/observer.py", observer);
  sandbox.write(folder + "own.py", "import os\nRANK = os.getenv('RANK')\n");
}

}  // namespace

TEST(WarmStart, AForkedScriptSeesAndEndsAsAColdOne) {
  const Sandbox sandbox;
  write_observer(sandbox, "app/");
  const auto warm = observed(sandbox, "app/observer.py", false, true);
  EXPECT_EQ(warm, observed(sandbox, "app/observer.py", true, false));
  for (const char* part : {"__main__", "thread\nexit handler\n\"pass\"", "exit 7", "exit 1"}) {
    EXPECT_THAT(warm, ::testing::HasSubstr(part));
  }
}

TEST(WarmStart, AForkedModuleSeesAndEndsAsAColdOne) {
  const Sandbox sandbox;
  write_observer(sandbox, "");
  EXPECT_EQ(observed(sandbox, "-m app.observer", false, true), observed(sandbox, "-m app.observer", true, false));
}

TEST(WarmStart, TheUsersSitecustomizeRunsInEveryRank) {
  const Sandbox sandbox;
  write_observer(sandbox, "app/");
  const auto theirs = sandbox.write("theirs/sitecustomize.py", "");
  EXPECT_THAT(observed(sandbox, "app/observer.py", false, false, {{"PYTHONPATH", theirs.parent_path()}}),
              ::testing::HasSubstr(theirs.string()));
}

TEST(WarmStart, ALibraryThatReadsTheRankWhenImportedIsImportedByEachRank) {
  const Sandbox sandbox;
  write_observer(sandbox, "site-packages/");
  const auto seen =
      observed(sandbox, "app/observer.py", false, true, {{"PYTHONPATH", sandbox.path() / "site-packages"}});
  EXPECT_THAT(seen, ::testing::HasSubstr("\n1 /"));
}

TEST(WarmStart, ASpawnedChildIsWarmAndEndsAsAColdOne) {
  const Sandbox sandbox;
  sandbox.write("train.py", R"(import csv, multiprocessing, os, sys

def work(queue, status):
    queue.put(("gradgate._warm.copy" in sys.modules, __name__, sys.argv, sys.path, os.getcwd()))
    sys.exit(status)

if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    queue = context.Queue()
    os.chdir("elsewhere")
    child = context.Process(target=work, args=(queue, 7))
    child.start()
    warm, *seen = queue.get()
    child.join()
    open("warm", "w").write(str(warm))
    open("seen", "w").write(repr((seen, child.exitcode)))
    print("step 1 loss 1.5")
)");
  sandbox.write("elsewhere/seen", "");
  const auto scenario = sandbox.write(
      "s.yaml", "subject: {command: python train.py, probe: false, writable: .}\ngrid: {world_size: [1]}\n");
  ASSERT_EQ(Gated(sandbox, scenario, {"--cold"}).finished.status, 0);
  const auto cold = sandbox.read("elsewhere/seen");
  EXPECT_THAT(cold, ::testing::EndsWith(", 7)"));
  EXPECT_EQ(sandbox.read("elsewhere/warm"), "False");
  ASSERT_EQ(Gated(sandbox, scenario).finished.status, 0);
  EXPECT_EQ(sandbox.read("elsewhere/seen"), cold);
  EXPECT_EQ(sandbox.read("elsewhere/warm"), "True");
}

TEST(OpenMp, LeavesNoFileThatCouldEndALaterProcess) {
  const Sandbox sandbox;
  sandbox.write("train.py", R"(import glob, os, torch
torch.ones(300, 300) @ torch.ones(300, 300)
print(*glob.glob(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_*"), end="", file=open("file", "w"), flush=True)
print("step 1 loss 1.5", flush=True)
os._exit(0)
)");
  const Gated gated(sandbox, sandbox.write("s.yaml",
                                           "subject: {command: python train.py, probe: false, writable: .}\n"
                                           "grid: {world_size: [1]}\n"));
  const std::string file = sandbox.read("file");
  ASSERT_EQ(gated.finished.status, 0) << gated.finished.output;
  if (file.empty()) GTEST_SKIP() << "this PyTorch's OpenMP keeps no file";
  EXPECT_FALSE(fs::exists(file)) << file;
}

}  // namespace gradgate::testing
