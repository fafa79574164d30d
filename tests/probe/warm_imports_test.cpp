#include <fmt/format.h>

#include "gated.hpp"

namespace gradgate::testing {
namespace {

using ::testing::HasSubstr;

/// Libraries that count as installed. `late` keeps what it finds when it is imported.
class WarmImports : public ::testing::Test {
 protected:
  WarmImports() {
    library("base", R"(FAST = False
TABLE = {"act": len}
def act(): return "plain"
def is_fast(): return FAST
class Layer:
    def forward(self): return "plain"
)");
    library("late", R"(import os, random, base
from base import act
try:
    from optional import KERNEL
except ImportError:
    KERNEL = None
def _read(): return os.getenv("LATE_MODE")
FOUND = [act(), base.is_fast(), base.Layer.forward(None), base.TABLE["act"]("ab"), KERNEL, _read()]
)");
    library("patcher", "import base\nbase.act = lambda: 'fused'\nbase.Layer.forward = lambda self: 'fused'\n");
    library("drawer", "import random\nrandom.random()\n");
    library("arguer", "import sys\nFOUND = sys.argv[1:]\n");
    box.write("vendored/late.py", "FOUND = 'vendored'\n");
    box.write("extra/optional.py", "KERNEL = 'extra'\n");
  }

  void library(const std::string& name, const std::string& text) const {
    box.write(fmt::format("site-packages/{}.py", name),
              fmt::format("open('{}.imports', 'a').write('.')\n{}", name, text));
  }

  /// The reference runs first, with 0 for `{number}`, so that the server learns its imports.
  Gated gate(const std::string& subject, const std::string& numbers,
             const std::vector<std::string>& options = {}) const {
    const auto scenario = box.write("s.yaml", fmt::format(R"(version: 1
subject: {{{}, probe: false, writable: .}}
reference: {{params: {{number: 0}}}}
grid: {{number: [{}]}}
)",
                                                          subject, numbers));
    std::vector<std::string> all{"--jobs", "1"};
    all.insert(all.end(), options.begin(), options.end());
    return {box, scenario, all, {{"PYTHONPATH", box.path() / "site-packages"}}};
  }

  [[nodiscard]] std::size_t imports_of(const std::string& name) const { return box.read(name + ".imports").size(); }

  Sandbox box;
};

TEST_F(WarmImports, ALibraryThatCopiesTheWholeEnvironmentIsStillImportedAhead) {
  library("copier", "import os\nALL = dict(os.environ), {**os.environ}, os.environ.copy()\n");
  box.write("train.py", "import copier\nprint('step 1 loss 1.5')\n");
  ASSERT_EQ(gate("command: 'python train.py {number}'", "1, 2").finished.status, 0);
  EXPECT_EQ(imports_of("copier"), 1U);
}

struct Habit {
  const char* name;
  const char* lines;  ///< They set `found`, and differ between the reference and the candidate by `on`.
};

class WarmAndCold : public WarmImports, public ::testing::WithParamInterface<Habit> {};

TEST_P(WarmAndCold, RunTheSameProgram) {
  box.write("train.py", fmt::format(R"(import os, random, sys, types, base
on = sys.argv[1] == "1"
{}
open(f"found-{{on}}", "w").write(repr(found))
open("forked", "w").write(str("gradgate._warm.copy" in sys.modules))
print("step 1 loss 1.5")
)",
                                    GetParam().lines));
  const std::string subject = "command: 'python train.py {number}'";
  ASSERT_EQ(gate(subject, "1", {"--cold"}).finished.status, 0);
  const std::string cold = box.read("found-True");
  ASSERT_NE(cold, box.read("found-False"));
  const auto warm = gate(subject, "1");
  EXPECT_EQ(warm.finished.status, 0) << warm.finished.output;
  EXPECT_EQ(box.read("found-True"), cold);
  EXPECT_EQ(box.read("forked"), "True");
}

INSTANTIATE_TEST_SUITE_P(
    Habits, WarmAndCold,
    ::testing::Values(
        Habit{"PatchedFunction", "if on: base.act = lambda: 'mine'\nfrom late import FOUND as found"},
        Habit{"PatchedMethod", "if on: base.Layer.forward = lambda self: 'mine'\nfrom late import FOUND as found"},
        Habit{"ChangedFlag", "setattr(base, 'FAST', on)\nfrom late import FOUND as found"},
        Habit{"ChangedRegistry", "if on: base.TABLE.update(act=str.upper)\nfrom late import FOUND as found"},
        Habit{"PassingPatch",
              "from unittest import mock\nwith mock.patch('base.act', lambda: on):\n from late import FOUND as found"},
        Habit{"ComputedVariable", "env = os.environ\nenv['LATE_MODE'] = str(on)\nfrom late import FOUND as found"},
        Habit{"VariableOfNativeCode",
              "env = os.environ\nenv['OPENBLAS_NUM_THREADS'] = env['OMP_NUM_THREADS'] = str(1 + on)\nimport numpy\n"
              "found = on, len(os.listdir('/proc/self/task'))"},
        Habit{"ShadowingFolder", "path = sys.path\npath[:0] = ['vendored'] * on\nfrom late import FOUND as found"},
        Habit{"FolderWithAnOptionalLibrary",
              "path = sys.path\npath += ['extra'] * on\nfrom late import FOUND as found"},
        Habit{"StubbedModule",
              "if on: sys.modules.setdefault('optional', types.SimpleNamespace(KERNEL='stub'))\n"
              "from late import FOUND as found"},
        Habit{"ImportHook",
              "import importlib.util as u\nclass Hook:\n def find_spec(name, *_):\n"
              "  return u.spec_from_file_location(name, 'vendored/late.py') if name == 'late' else None\n"
              "sys.meta_path[:0] = [Hook] * on\nfrom late import FOUND as found"},
        Habit{"OtherOrder", "if on: import late\nimport patcher\nfrom late import FOUND as found"},
        Habit{"PatcherFirst", "if on: import patcher\nfrom late import FOUND as found"},
        Habit{"PatcherLeftOut", "if not on: import patcher\nfound = base.act(), base.Layer().forward()"},
        Habit{"UseBeforeThePatcher", "first = base.act()\nimport patcher\nfound = on, first, base.act()"},
        Habit{"LookAtWhatIsImported", "if not on: import late\nfound = 'late' in sys.modules"},
        Habit{"DrawAfterSeeding", "random.seed(on)\nimport drawer\nfound = random.random()"},
        Habit{"LibraryThatReadsArguments", "from arguer import FOUND as found"}),
    [](const auto& test) { return test.param.name; });

constexpr const char* lazy_training = R"(import importlib
def main():
    importlib.import_module("late")
    print("step 1 loss 1.5")
)";

TEST_F(WarmImports, LazyImportsOfAConsoleScriptAreLearnt) {
  library("tool", lazy_training);
  fs::permissions(box.write("bin/tool", "#!/usr/bin/env python\nfrom tool import main\nmain()\n"),
                  fs::perms::owner_all);
  EXPECT_EQ(gate("command: 'bin/tool {number}'", "1").finished.status, 0);
  EXPECT_EQ(imports_of("tool"), 1U);
  EXPECT_EQ(imports_of("late"), 2U) << "by the reference, and then by the server";
  fs::remove(box.path() / "late.imports");
  EXPECT_EQ(gate("command: 'bin/tool {number}', preload: [late, not_installed]", "1, 2, 3").finished.status, 0);
  EXPECT_EQ(imports_of("late"), 1U);
}

TEST_F(WarmImports, RanksThatStartTogetherDoNotEachMakeALazyImport) {
  box.write("train.py", std::string(lazy_training) + "main()\n");
  const auto scenario =
      box.write("s.yaml", "subject: {command: python train.py, probe: false, writable: .}\ngrid: {world_size: [4]}\n");
  const Gated gated(box, scenario, {"--jobs", "2"}, {{"PYTHONPATH", box.path() / "site-packages"}});
  EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
  EXPECT_EQ(imports_of("late"), 2U) << "by the first rank, and then by the server";
}

TEST_F(WarmImports, ALaunchersChildrenAreWarmAndStayItsChildren) {
  library("launcher", R"(import os, signal, subprocess, sys
def start(*words): return subprocess.Popen([sys.executable, "child.py", *words], stdin=-1, stdout=-1, text=True)
child = start("echo")
assert (child.communicate("in")[0], child.returncode) == ("IN", 7)
for number, status in ((signal.SIGTERM, 9), (signal.SIGKILL, -signal.SIGKILL)):
    child = start("wait")
    assert child.stdout.readline() == "ready\n"
    child.send_signal(number)
    assert (child.stdout.read(), child.wait()) == ("", status)
assert start("abort").wait() == -signal.SIGSEGV
print("step 1 loss 1.5")
)");
  box.write("child.py", R"(import os, signal, sys, time, late
if sys.argv[1] == "echo":
    sys.stdout.write(input().upper())
    sys.exit(7)
if sys.argv[1] == "abort":
    os.kill(os.getpid(), signal.SIGSEGV)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
print("ready")
time.sleep(300)
)");
  const auto gated =
      gate("command: [sh, -c, 'ulimit -c 0; python -m launcher {number}; exit'], launcher: none", "1, 2");
  EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
  EXPECT_EQ(imports_of("launcher"), 3U);
  EXPECT_EQ(imports_of("late"), 1U);
}

/// A library's command, which starts a script of the same library.
class WarmGuests : public WarmImports {
 protected:
  WarmGuests() {
    library("cache", "import os\nos.environ.setdefault('TOOL_CACHE', 'somewhere')\n");
    box.write("site-packages/tool/__init__.py", R"(import sys, cache, late
if "gradgate._warm" in sys.modules:  # A server needs it to take guests, and it would only slow the cold runs.
    import torch
)");
    box.write("launch.py", R"(import subprocess, sys, tool
sys.exit(subprocess.call([sys.executable, "-u", tool.__path__[0] + "/scripts/train.py"]))
)");
    box.write("site-packages/tool/scripts/train.py", R"(import sys, tool, late
open("seen", "w").write(repr((sys.path, sys.argv, late.FOUND)))
print("step 1 loss 1.5")
)");
  }

  void expect_warm_as_cold() const {
    ASSERT_EQ(gate("command: 'python launch.py {number}'", "1", {"--cold"}).finished.status, 0);
    const std::string cold = box.read("seen");
    fs::remove(box.path() / "late.imports");
    const auto warm = gate("command: 'python launch.py {number}'", "1, 2");
    EXPECT_EQ(warm.finished.status, 0) << warm.finished.output;
    EXPECT_EQ(box.read("seen"), cold);
  }
};

TEST_F(WarmGuests, ComeFromTheirLaunchersServer) {
  expect_warm_as_cold();
  EXPECT_EQ(imports_of("late"), 1U);
}

TEST_F(WarmGuests, GetAServerOfTheirOwnIfTheyWouldImportSomethingElse) {
  box.write("site-packages/tool/scripts/optional.py", "KERNEL = 'beside the script'\n");
  expect_warm_as_cold();
  EXPECT_THAT(box.read("seen"), HasSubstr("beside the script"));
  EXPECT_EQ(imports_of("late"), 2U);
}

TEST_F(WarmImports, WhatAHelperLeavesRunningLastsAsLongAsTheRun) {
  box.write("start.py", "import subprocess\nopen('pid', 'w').write(str(subprocess.Popen(['sleep', '300']).pid))\n");
  const auto gated =
      gate("command: [sh, -c, 'python start.py {number}; sleep 0.3; kill -0 $(cat pid) && echo step 1 loss 1.5']", "1");
  EXPECT_EQ(gated.finished.status, 0) << gated.finished.output;
  EXPECT_FALSE(fs::exists("/proc/" + box.read("pid")));
}

TEST_F(WarmImports, ALibraryThatStartsAThreadIsLeftOutAndTheRestStaysWarm) {
  library("threaded",
          "import late, threading, time\nthreading.Thread(target=time.sleep, args=[300], daemon=True).start()");
  box.write("train.py", "import threading, threaded\nassert threading.active_count() == 2\nprint('step 1 loss 1.5')\n");
  EXPECT_EQ(gate("command: 'python train.py {number}'", "1, 2, 3, 4").finished.status, 0);
  EXPECT_EQ(imports_of("late"), 2U) << "by the first server, and by the one that replaced it";
}

TEST_F(WarmImports, LibrariesThatReadTheRankCostOneNewServerTogether) {
  for (const char* name : {"first", "second", "third"}) library(name, "import os, base\nRANK = os.getenv('RANK')\n");
  box.write("train.py", "import first, second, third\nassert third.RANK == '0'\nprint('step 1 loss 1.5')\n");
  EXPECT_EQ(gate("command: 'python train.py {number}'", "1").finished.status, 0);
  EXPECT_EQ(imports_of("base"), 2U);
}

TEST_F(WarmImports, ARunThatWasStartedAgainSaysWhy) {
  box.write("train.py", "import base\nbase.act = str\nimport late\nprint('step 1 loss 1.5')\n");
  EXPECT_EQ(gate("command: 'python train.py {number}'", "1").finished.status, 0);
  EXPECT_THAT(box.run({"sh", "-c", "cat out/runs/*/warm-start.txt"}).output, HasSubstr("late uses base.act"));
}

}  // namespace
}  // namespace gradgate::testing
