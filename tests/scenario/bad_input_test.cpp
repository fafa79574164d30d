#include "helpers.hpp"

namespace gradgate::testing {
namespace {

struct Refusal {
  std::string text;
  int line;
  const char* message;
};

void expect_refusals(const std::vector<Refusal>& refusals) {
  for (const Refusal& refusal : refusals) {
    const std::string error = error_of([&] { parse(refusal.text); });
    EXPECT_THAT(error, ::testing::StartsWith(fmt::format("s.yaml:{}: ", refusal.line))) << refusal.text;
    EXPECT_THAT(error, HasSubstr(refusal.message)) << refusal.text;
  }
}

/// A valid scenario, with `text` from line 3 on.
std::string top(const std::string& text) { return "subject: {command: t}\ngrid: {world_size: [1, 2]}\n" + text; }

/// The same, with `text` in the subject from line 4 on.
std::string in_subject(const std::string& text) {
  return "grid: {world_size: [1, 2]}\nsubject:\n  command: t\n  " + text;
}

}  // namespace

TEST(BadInput, Syntax) {
  expect_refusals({
      {"# nothing\n", 1, "the file is empty"},
      {"- a", 1, "a scenario must be a mapping"},
      {top("grid: {zero: [1]}"), 3, "duplicate key `grid`, first on line 2"},
      {top("params:\n\tsteps: 1"), 4, "spaces, not tabs"},
      {top("name: \"open\ntimeout: 5\n"), 4, "never closed"},
      {top("---\nname: b"), 4, "second document"},
      {top("name: !secret x"), 3, "the tag `!secret`"},
      {top("name: caf\xE9"), 3, "UTF-8"},
      {top("params: {steps:10}"), 3, "space after the colon"},
      {in_subject("logs: {out}/log.csv"), 4, "in quotes"},
      {"version: 2\nfuture: 1", 1, "upgrade gradgate"},
  });
}

TEST(BadInput, KeysAndTypes) {
  expect_refusals({
      {top("treshold: {}"), 3, "did you mean `thresholds`?"},
      {top("launcher: none"), 3, "move it under `subject`"},
      {"grid: {zero: [1]}", 1, "`subject` is missing"},
      {in_subject("comand: t"), 4, "did you mean `command`?"},
      {in_subject("launcher: torchrn"), 4, "did you mean `torchrun`?"},
      {in_subject("probe: maybe"), 4, "true or false"},
      {in_subject("steps: 0"), 4, "1 or more"},
      {in_subject("hostfile: h"), 4, "add `launcher: mpirun`"},
      {in_subject("files: {../x: y}"), 4, "plain name"},
      {top("timeout: 2m"), 3, "number of seconds"},
      {top("params: {steps: [1, 2]}"), 3, "several go in `grid`"},
      {top("params: {accumulation: 1.5}"), 3, "whole number"},
      {top("params: {micro_batch: 2}"), 3, "set `global_batch`"},
      {top("thresholds: {gradnorm: 0.1}"), 3, "did you mean `grad_norm`?"},
      {top("thresholds: {loss: .nan}"), 3, "relative error"},
      {top("require: [lr]"), 3, "did you mean `learning_rate`?"},
      {top("reference: {steps: '9:2'}"), 3, "range of steps"},
      {top("reference: {log: a, params: {x: 1}}"), 3, "keep one"},
      {top("derive: {x: world_size ** 2}"), 3, "needs a name"},
      {top("derive: {x: 1 / (world_size - 1)}"), 3, "divides by zero"},
      {top("derive: {x: world_size * 9223372036854775807}"), 3, "overflows"},
      {top("expect: [{when: {world_size: 2}, verdict: fail}]"), 3, "choose from pass, mismatch"},
      {"subject: builtin\ngrid: {zero: [4]}", 2, "from 0 to 3"},
      {"subject: builtin\ngrid: {zero: [1]}\nparams: {stpes: 3}", 3, "did you mean `steps`?"},
      {"subject: builtin\ngrid: {zero: [1]}\nparams: {text_file: absent.txt}", 3, "absent.txt does not exist"},
  });
}

TEST(BadInput, Commands) {
  expect_refusals({
      {"grid: {world_size: [1]}\nsubject:\n  command: t\n    --n {word_size}", 4, "did you mean `world_size`?"},
      {in_subject("env: {B: '{micro_batch}'}"), 4, "needs `global_batch`"},
      {in_subject("env: {B: '{x}'}\ninclude: [{x: 1}]"), 4, "has no value in s/world_size=1"},
      {in_subject("setup: a && b"), 4, "no shell"},
      {in_subject("setup: A=1 b"), 4, "under `env`"},
      {in_subject("setup: a \"b"), 4, "never closed"},
      {in_subject("setup: a {world_size}"), 4, "runs once"},
      {top("params: {tag: 'run-{world_size}'}"), 3, "not filled in within a value"},
      {"grid: {world_size: [2]}\nsubject: {command: torchrun t.py}", 2, "add `launcher: none`"},
  });
}

TEST(BadInput, ScenariosThatWouldCheckNothing) {
  expect_refusals({
      {"subject: builtin", 1, "the grid is empty"},
      {"subject: builtin\ngrid: {}", 2, "the grid is empty"},
      {"subject: builtin\ngrid:\n  zero: []", 3, "the grid is empty"},
      {top("exclude: [{world_size: [1, 2]}]"), 3, "the grid is empty"},
      {top("exclude: [{world_size: 3}]"), 3, "only ever 1, 2"},
      {"subject: builtin\ngrid: {zero: [1, 1]}", 2, "twice"},
      {top("include: [{world_size: 2}]"), 3, "has this cell already"},
      {"subject: {command: t}\ngrid:\n  accumulation: [1, 2]", 3, "by no route"},
      {"subject: {command: t, logs: '{zero}.csv'}\ngrid: {zero: [0, 1]}", 2, "by no route"},
      {"subject: builtin\ngrid: {context_parallel: [1, 2]}", 2, "no parameter `context_parallel`"},
      {top("params: {zero: 3}"), 3, "by no route"},
      {top("include: [{bug: on}]"), 3, "by no route"},
      {top("reference: {params: {wrld_size: 2}}"), 3, "did you mean `world_size`?"},
      {in_subject("launcher: none\n  env: {B: '{micro_batch}'}\nparams: {global_batch: 4}"), 1, "by no route"},
      {"subject: {command: t, when: [{if: {zero: 3}, args: -z}]}\ngrid: {zero: [0, 1, 3]}", 2,
       "zero=0 and zero=1 run exactly the same"},
      {"subject: {command: 't {a}', when: [{if: {a: costum}, args: -z}]}\ngrid: {a: [custom]}", 1, "matches no cell"},
      {top("reference: {params: {world_size: '{world_size}'}}"), 3, "its own reference"},
      {in_subject("logs: /var/log/train.csv"), 4, "stale"},
      {in_subject("logs: '{shared}/train.csv'"), 4, "stale"},
      {in_subject("files: {c.json: '{world_size}'}"), 4, "never told"},
      {in_subject("env: {WORLD_SIZE: 1}"), 4, "gradgate sets WORLD_SIZE"},
      {in_subject("launcher_args: -np 1\n  launcher: mpirun"), 4, "remove `-np`"},
      {top("thresholds: {loss: off, grad_norm: off, gradients: off, parameters: off}"), 3, "cannot fail"},
      {top("require: [loss]\nthresholds: {loss: off}"), 3, "threshold is off"},
      {top("require: []"), 3, "lists no metric"},
      {top("expect: [{when: {world_size: 4}, verdict: hang}]"), 3, "matches no cell"},
      {top("expect: [{when: {world_size: 2}, verdict: hang}]\nparams: {global_batch: 3}"), 3, "would never run"},
      {top("expect: [{when: {}, verdict: [pass, mismatch]}]"), 3, "cannot fail"},
      {top("expect:\n- {when: {}, verdict: hang}\n- {when: {world_size: 2}, verdict: crash}"), 5, "on line 4"},
  });
}

TEST(BadInput, MissingProgramsAndFiles) {
  const Sandbox box;
  box.write("train.py", "");
  const auto error = [&](const std::string& subject, const std::string& rest = "") {
    const fs::path file = box.write("s.yaml", "grid: {world_size: [2]}\nsubject: {" + subject + "}\n" + rest);
    return error_of([&] { check_programs(load_scenario(file)); });
  };
  EXPECT_EQ(error("command: python -u train.py"), "no error");
  EXPECT_EQ(error("command: python -m absent x.py"), "no error");
  EXPECT_EQ(error("command: '{shared}/made', setup: python train.py"), "no error");
  EXPECT_THAT(error("command: no-such-program"), HasSubstr("s.yaml:2: cannot find the program `no-such-program`"));
  EXPECT_THAT(error("command: python, env: {PATH: /absent}"), HasSubstr("cannot find the program"));
  EXPECT_THAT(error("command: train.py"), HasSubstr("`python train.py`"));
  EXPECT_THAT(error("command: python -W ignore trian.py"), HasSubstr("did you mean `train.py`?"));
  EXPECT_THAT(error("command: python, cwd: absent"), HasSubstr("the folder"));
  EXPECT_THAT(error("command: python", "reference: {log: old.csv}"), HasSubstr("s.yaml:3: the log"));
  EXPECT_THAT(error("command: python", "reference: {subject: {command: absent}}"), HasSubstr("s.yaml:3: cannot find"));
}

}  // namespace gradgate::testing
