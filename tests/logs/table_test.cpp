#include "samples.hpp"

namespace gradgate::testing {
namespace {

TEST(Table, FilesAsPeopleSaveThemReadAlike) {
  const std::string clean = "step,loss\n1,2.5\n2,1.25\n";
  for (const std::string& text : std::vector<std::string>{
           clean,
           "\xEF\xBB\xBF" + clean,
           utf16(clean, true),
           utf16(clean, false),
           utf16(clean, true, false),
           "step,loss\r\n1,2.5\r\n2,1.25",
           "step,loss\r1,2.5\r2,1.25\r",
           "Step;Loss\n1;2,5\n2;1,25\n",
           "sep=;\nSTEP;TRAIN LOSS\n1;2,5\n2;1,25\n",
           "step,loss\n1,\"2,5\"\n2,\"1,25\"\n",
           "step\tloss\n1\t2.5\n2\t1.25\n",
           " \"step\" , \"loss\" \n \"1\" , \" 2.5\" \n2 ,1.25 \n",
           "Training loss, run 3\nexported on Monday\n\nstep,loss\n\n1,2.5\n,\n2,1.25\n\n",
           "Results,,\n,,\n,step,loss\n,1,2.5\n,2,1.25\n",
           "step,note,loss\n1,\"a, \"\"b\"\"\nc\",2.5\n2,,1.25\n",
           "loss,step\n1.25,2.0\n2.5,1.0\n",
           "step,loss\n1,2.5\nstep,loss\n2,1.25\n",
           "```\nstep,loss\n1,2.5\n# resumed\n2,1.25\n```\n",
           "# step loss\n1 2.5\n2 1.25\n",
           "| step | loss |\n|---|---|\n| 1 | 2.5 |\n| 2 | 1.25 |\n",
           "loss\n2.5\n1.25\n",
           "run_id,key,value,step\nx,loss,2.5,1\nx,accuracy,0.1,1\nx,loss,1.25,2\n",
           "Wall time,Step,Value\n1700000000.5,1,2.5\n1700000001.5,2,1.25\n",
       }) {
    const Log log = read_text(text);
    EXPECT_EQ(shown(log), "1=2.5 2=1.25") << text;
    EXPECT_THAT(log.warnings, IsEmpty()) << text;
  }
}

TEST(Table, NanAndInfinityInAnySpelling) {
  for (const char* word : {"nan", "NaN", "NAN", "-nan", "nan(ind)", "-1.#IND", "1.#QNAN", ".nan"}) {
    EXPECT_EQ(shown(read_text(fmt::format("step,loss\n1,{}\n", word))), "1=nan") << word;
  }
  for (const char* word : {"inf", "Inf", "+INF", "Infinity", "1.#INF", "∞", "1e999"}) {
    EXPECT_EQ(shown(read_text(fmt::format("step,loss\n1,{}\n", word))), "1=inf") << word;
  }
}

TEST(Table, ThousandsInStepsAreNoDecimals) {
  EXPECT_EQ(shown(read_text("step;loss\n500;2,5\n1.000;2\n1.500;1,5\n")), "500=2.5 1000=2 1500=1.5");
  EXPECT_EQ(shown(read_text("step,loss\n\"1,000\",2.5\n\"2,000\",2\n")), "1000=2.5 2000=2");
  EXPECT_EQ(shown(read_text("step,loss\n1.000,2.500\n2.000,2.000\n")), "1=2.5 2=2");
}

TEST(Table, LightningsSparseRows) {
  const Log log = read_text(
      "epoch,lr-AdamW,step,train_loss_epoch,train_loss_step,val_loss\r\n"
      ",0.01,0,,,\r\n0,,0,,2.5,\r\n,0.01,1,,,\r\n0,,1,,2.25,\r\n0,,1,,,2.1\r\n0,,1,2.375,,\r\n");
  EXPECT_EQ(shown(log), "0=2.5 1=2.25");
  EXPECT_EQ(shown(log, "eval_loss"), "1=2.1");
  EXPECT_EQ(shown(log, "learning_rate"), "0=0.01 1=0.01");
}

TEST(Table, WeightsAndBiasesExports) {
  const std::string two_runs = R"("Step","a - train/loss","a - train/loss__MIN","a - train/loss__MAX","b - train/loss"
"1","2.5","2","3","4.5"
)";
  EXPECT_THAT(refusal(two_runs),
              AllOf(HasSubstr("`a - train/loss`, `b - train/loss`"), HasSubstr("--metric loss=NAME")));
  EXPECT_EQ(shown(read_text(two_runs, {.metrics = {{"loss", {"b - train/loss"}}}})), "1=4.5");
  EXPECT_EQ(shown(read_text("\"Step\",\"a - loss\",\"a - loss__MIN\",\"a - loss__MAX\"\n\"1\",\"2.5\",\"2\",\"3\"\n")),
            "1=2.5");
}

TEST(Table, AnUnusualNameIsTakenOnlyIfItIsTheOnlyOne) {
  EXPECT_THAT(read_text("step,ce_loss,loss_scale\n1,2.5,1024\n").notes, Contains("`ce_loss` is taken as loss"));
  EXPECT_THAT(refusal("step,ce_loss,aux_loss\n1,2.5,0.1\n"), HasSubstr("`ce_loss`, `aux_loss`"));
  EXPECT_THAT(refusal("step,loss,loss\n1,2.5,0.1\n"), HasSubstr("could be any of"));
  EXPECT_EQ(shown(read_text("step,aux_loss,loss\n1,0.1,2.5\n")), "1=2.5");
  EXPECT_EQ(shown(read_text("n,nll\n7,2.5\n", {.metrics = {{"loss", {"nll"}}, {"step", {"n"}}}})), "7=2.5");
}

TEST(Table, TorchtitanAndMlflowHaveNoHeader) {
  const Log titan = read_text("1 8.049097061157227\n2 7.75183629989624\n");
  EXPECT_EQ(titan.format, "torchtitan losses");
  EXPECT_EQ(shown(titan), "1=8.049097 2=7.751836");
  EXPECT_EQ(shown(read_text("1700000000000 0.5 0\n1700000000100 nan 1\n", {}, "metrics/grad_norm"), "grad_norm"),
            "0=0.5 1=nan");
}

TEST(Table, ACutOffLastRowIsLeftOutWithAWarning) {
  for (const char* text : {"step,loss,lr\n1,2.5000,0.1\n2,2.2500,0.1\n3,2.1", "step,loss\n1,2.5000\n2,2.2500\n3,2.1",
                           "step,loss\n1,2.5\n2,2.25\n3", "step,loss\n1,2.5\n2,2.25\n3,",
                           "step,loss\n1,2.5\n2,2.25\n\"3\",\"2.", "step,loss\n1,2.5\n2,2.25\n3,2.1e"}) {
    const Log log = read_text(text);
    EXPECT_EQ(shown(log), "1=2.5 2=2.25") << text;
    EXPECT_THAT(log.warnings, ElementsAre(HasSubstr("cut off in its last record, at line 4"))) << text;
  }
}

TEST(Table, DamageNamesItsLine) {
  for (const char* row :
       {"2,2.x5", "2", "2,2,5", "two,2.5", "#REF!,2.5", "2.5,2.5", "-2,2.5", "2,#DIV/0!", "2,\"2,5\"", ",2.5"}) {
    EXPECT_THAT(refusal(fmt::format("step,loss\r\n1,2.5\r\n{}\r\n3,2\r\n", row)), HasSubstr("log, line 3")) << row;
  }
  EXPECT_THAT(refusal("step,loss\n1,oops\n2,2.5\n"), HasSubstr("line 2"));
  EXPECT_THAT(refusal("1 2.5\n2 2.x\n3 2\n"), HasSubstr("line 2"));
  EXPECT_THAT(refusal("1 2.x\n2 2.5\n3 2\n"), HasSubstr("line 1"));
  EXPECT_THAT(refusal("step,loss\n1,2\n" + std::string(2 << 20, '1')), HasSubstr("line 3: the line is over the limit"));
  EXPECT_THAT(refusal("\x1F\x8B\x08"), HasSubstr("gzip"));
}

TEST(Repeats, AResumeReplacesWhatItAbandons) {
  const Log log = read_text("step,loss\n1,9\n2,8\n3,7\n4,6\n5,5\n3,7.5\n4,6.5\n");
  EXPECT_EQ(shown(log), "1=9 2=8 3=7.5 4=6.5");
  EXPECT_THAT(log.notes, Contains(HasSubstr("resume")));
}

TEST(Repeats, NanIsNeverReplacedInSilence) {
  EXPECT_EQ(shown(read_text("step,loss\n1,9\n2,nan\n2,8\n3,7\n")), "1=9 2=nan 3=7");
  EXPECT_THAT(read_text("step,loss\n1,9\n2,8\n3,nan\n2,8\n3,7\n").warnings, Contains(HasSubstr("NaN")));
}

TEST(Repeats, StepsThatRestartEachEpochAreCountedOn) {
  EXPECT_EQ(shown(read_text("epoch,step,loss\n0,0,9\n0,1,8\n1,0,7\n1,1,6\n2,0,5\n")), "0=9 1=8 2=7 3=6 4=5");
}

}  // namespace
}  // namespace gradgate::testing
