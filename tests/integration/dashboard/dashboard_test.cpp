#include <gmock/gmock.h>

#include "browser.hpp"
#include "reports/outputs.hpp"
#include "samples.hpp"

namespace gradgate::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Dashboard : public ::testing::Test {
 protected:
  void SetUp() override {
    const auto program = Browser::find();
    if (!program) GTEST_SKIP() << "there is no chromium on PATH; on Debian: apt-get install chromium";
    page = std::make_unique<Browser>(*program);
  }

  void TearDown() override {
    if (page) {
      EXPECT_THAT(page->troubles(), ::testing::IsEmpty());
    }
  }

  void show(const Report& report, const std::string& fragment = "") {
    write_outputs(report, box.path());
    page->open(box.path() / "report.html", fragment);
  }

  /// Draws the runs with the program, which gets them the newest first and must order them by their start.
  void show_runs(std::vector<Report> runs, const std::string& fragment) {
    std::vector<std::string> command{"gradgate", "dashboard", "-o", "pages/all.html"};
    for (auto day = runs.size(); day > 0; --day) {
      Report& run = runs[day - 1];
      run.environment["started"] = fmt::format("2026-01-0{}T10:00:00Z", day);
      run.environment["commit"] = fmt::format("c0ffee0{}", day);
      settle(run);
      command.push_back(box.write(fmt::format("{}.json", day), report_json(run)));
    }
    const auto drawn = box.run(command);
    ASSERT_EQ(drawn.status, 0) << drawn.output;
    page->open(box.path() / "pages/all.html", fragment);
  }

  std::string text(const std::string& selector) { return page->evaluate("text(" + dump_json(selector) + ")"); }
  int count(const std::string& selector) { return page->evaluate("all(" + dump_json(selector) + ").length"); }
  std::string focused() { return page->evaluate("document.activeElement.ariaLabel ?? ''"); }

  Sandbox box;
  std::unique_ptr<Browser> page;
};

TEST_F(Dashboard, OpensOnTheVerdictAndTheFindings) {
  show(grid_sample(true));
  EXPECT_THAT(text("h1"), HasSubstr("FAILED 24 failed, 48 passed"));
  EXPECT_THAT(text(".finding"), AllOf(HasSubstr("1/world_size"), HasSubstr("fails exactly when world_size > 1")));
  EXPECT_EQ(page->evaluate("scrollY === 0 && all('.finding')[0].getBoundingClientRect().bottom < innerHeight"), true);
  EXPECT_EQ(page->evaluate("all('a.tile').filter((tile) => tile.textContent.includes('✕')).length"), 24);
}

TEST_F(Dashboard, TilesSayWhatIsWrongAndSentencesHaveNoBackticks) {
  Report report = grid_sample(true);
  report.findings[0].explanation = "the gradient of `head.weight` is halved";
  report.cells[28].explanation = report.findings[0].explanation;
  report.cells[28].warnings = {"only the reference has `val_mse`"};
  show(report, "#cell=" + report.cells[28].id);
  EXPECT_EQ(page->evaluate("all('a.tile.failed')[0].textContent"), "✕ loss ½");
  EXPECT_EQ(text(".finding code"), "head.weight");
  EXPECT_THAT(text("main"), AllOf(HasSubstr("val_mse"), Not(HasSubstr("`")), Not(HasSubstr("e5×"))));
}

TEST_F(Dashboard, ShowsTheLooksThatAVerdictRestsOn) {
  Report report = grid_sample(false);
  CellReport& cell = report.cells[30];
  cell.looks = {
      {.kind = Look::Kind::as_written, .verdict = Verdict::mismatch},
      {.kind = Look::Kind::pinned, .pins = {Pin::weights, Pin::samples}, .verdict = Verdict::pass, .decisive = true}};
  cell.coverage = {.gradient_error = 0.0012, .left_out = {"the order of the rows"}};
  show(report, "#cell=" + cell.id);
  EXPECT_EQ(count("a.tile.later-look"), 1);
  EXPECT_THAT(text(".looks tbody tr"),
              ::testing::ContainsRegex("as written.*mismatch.*with weights and samples pinned.*pass"));
  EXPECT_THAT(text(".looks p"), AllOf(HasSubstr("0.12%"), HasSubstr("the order of the rows")));
}

TEST_F(Dashboard, ALinkOpensACellWithItsCharts) {
  show(grid_sample(true), "#cell=trainer/world_size=4,accumulation=2,loss=custom,zero=3");
  EXPECT_THAT(text("#cell"),
              HasSubstr("gradgate repro out/report.json trainer/world_size=4,accumulation=2,loss=custom"));
  EXPECT_EQ(page->evaluate("all('.plot')[0].data.map((trace) => trace.y[0])"), Json({5, 2.5}));
  EXPECT_EQ(page->evaluate("all('.plot')[2].layout.yaxis.type"), "log");
  EXPECT_EQ(count("#cell .heatmaplayer image"), 1);
  EXPECT_THAT(text("#cell .ytick"), HasSubstr("blocks.2.weight"));
  page->open(box.path() / "report.html", "#cell=nowhere");
  EXPECT_EQ(text("#cell"), "This run has no cell nowhere.");
}

TEST_F(Dashboard, ShowsWhereRanksHangWhyTheyCrashAndWhereANanBegins) {
  show(mixed_sample(), "#cell=trainer/world_size=3,case=hang");
  EXPECT_THAT(text("#cell"), AllOf(HasSubstr("#7 broadcast"), HasSubstr("train.py:58"), HasSubstr("line 41 in main")));
  page->open(box.path() / "report.html", "#cell=trainer/world_size=2,case=crash");
  EXPECT_THAT(text("#cell .log"), AllOf(HasSubstr("KeyError"), Not(HasSubstr("closed by peer"))));
  page->open(box.path() / "report.html", "#cell=trainer/world_size=2,case=overflow");
  EXPECT_THAT(text("#cell .annotation"), HasSubstr("NaN here"));
}

TEST_F(Dashboard, AxesAndFiltersRearrangeTwoThousandCells) {
  show(grid_sample(true, 28));
  EXPECT_EQ(count("a.tile"), 2016);
  page->choose("Filter world_size", "4");
  EXPECT_EQ(count("a.tile"), 672);
  page->choose("Show", "failed");
  EXPECT_EQ(count("a.tile"), 336);
  const int rows = count(".heatmap tbody tr");
  page->choose("Place of zero", "columns");
  EXPECT_EQ(count(".heatmap tbody tr"), rows / 4);
  EXPECT_EQ(count("a.tile"), 336);
  page->choose("Filter loss", "model");
  EXPECT_EQ(text(".heatmap"), "No cell matches these filters.");
}

TEST_F(Dashboard, TheKeyboardReachesACellCopiesItsCommandAndComesBack) {
  Report report = grid_sample(false);
  report.cells[0].metrics["loss"] = sample_metric(0.9);  // The closest cell is where Tab enters the grid.
  show(report);
  for (int presses = 0; presses < 30 && !focused().starts_with("trainer/"); ++presses) page->press("Tab");
  for (const char* key : {"ArrowDown", "ArrowRight", "Enter"}) page->press(key);
  const std::string id = "trainer/world_size=1,accumulation=2,loss=model,zero=1";
  EXPECT_EQ(focused(), "Cell " + id);
  page->evaluate("navigator.clipboard.writeText = async (copied) => { window.copied = copied; }");
  for (const char* key : {"Tab", "Tab", "Enter"}) page->press(key);
  EXPECT_EQ(page->evaluate("window.copied"), "gradgate repro out/report.json " + id);
  page->press("Escape");
  EXPECT_THAT(focused(), ::testing::StartsWith(id));
}

TEST_F(Dashboard, FollowsTheSystemsThemeAndItsButton) {
  const auto colours = [&] {
    return page->evaluate("getComputedStyle(document.body).backgroundColor + all('.plot')[0].layout.font.color");
  };
  page->call("Emulation.setEmulatedMedia",
             Json::parse(R"({"features":[{"name":"prefers-color-scheme","value":"dark"}]})"));
  show(grid_sample(false));
  EXPECT_EQ(colours(), "rgb(15, 18, 22)#a0a9b6");
  page->evaluate("all('#theme')[0].click()");
  EXPECT_EQ(colours(), "rgb(245, 246, 248)#59626f");
}

TEST_F(Dashboard, HostileTextStaysText) {
  show(hostile_sample());
  page->evaluate("all('details').forEach((fold) => fold.open = true); new Promise((done) => setTimeout(done, 100))");
  EXPECT_EQ(count("main img, main b, main i, main script, svg a"), 0);
  EXPECT_THAT(text(".finding"), HasSubstr("</script><img src=x"));
  EXPECT_THAT(text("#cell .ytick"), HasSubstr("<a href=\"#x\">a</a>%{x}"));
  page->evaluate(
      "all('a.tile.passed')[0].click(); new Promise((done) => addEventListener('hashchange', () => done()))");
  EXPECT_THAT(focused(), HasSubstr("__proto__=constructor"));
}

TEST_F(Dashboard, SaysTheVerdictWithoutScriptsAndWithoutCells) {
  Report report = empty_sample();
  settle(report);
  show(report);
  EXPECT_THAT(text("#verdict"), HasSubstr("No cell ran"));
  page->call("Emulation.setScriptExecutionDisabled", {{"value", true}});
  write_outputs(grid_sample(true), box.path());
  page->open(box.path() / "report.html");
  EXPECT_THAT(text("main > pre"), HasSubstr("FAILED  24 failed"));
}

TEST_F(Dashboard, ComparesTwoRuns) {
  std::vector<Report> runs(2, grid_sample(false));
  for (const int cell : {1, 2, 3}) make_halved(runs[0].cells[cell]);
  for (const int cell : {3, 4, 5}) make_halved(runs[1].cells[cell]);
  make_stopped(runs[1].cells[2], Verdict::skipped, "no GPU");
  runs[1].cells.pop_back();
  runs[1].environment["versions"]["torch"] = "2.14.0";
  show_runs(runs, "#view=compare");
  EXPECT_THAT(text("h1"),
              HasSubstr("2 newly failing, 1 no longer judged, 1 fixed, 1 still failing, 1 gone, 66 unchanged"));
  EXPECT_EQ(text("[data-change=fixed] a"), runs[0].cells[1].id);
  EXPECT_THAT(text("table"), HasSubstr("torch2.13.02.14.0"));
}

TEST_F(Dashboard, HistoryFindsTheErrorThatCreeps) {
  std::vector<Report> runs(5, grid_sample(false));
  for (std::size_t i = 0; i < runs.size(); ++i) runs[i].cells[40].metrics["loss"] = sample_metric(0.05 * (1 << i));
  show_runs(runs, "#view=history");
  EXPECT_EQ(text("#creep a"), runs[0].cells[40].id);
  EXPECT_THAT(text("#creep"), HasSubstr("80%"));
  EXPECT_THAT(text(".xtick"), HasSubstr("#1 c0ffee01|#2 c0ffee02"));
  EXPECT_EQ(count("#runs tbody tr"), 5);
}

}  // namespace
}  // namespace gradgate::testing
