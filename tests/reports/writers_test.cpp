#include "reports/writers.hpp"

#include <gmock/gmock.h>

#include <set>

#include "common/text.hpp"
#include "reports/outputs.hpp"
#include "samples.hpp"
#include "support/sandbox.hpp"

namespace gradgate::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

/// After a change that is meant, run the tests with GRADGATE_APPROVE=1 and read the difference in git.
void expect_approved(const std::string& name, const std::string& text) {
  const fs::path file = source_path("tests/reports/approved/" + name);
  if (environment_variable("GRADGATE_APPROVE") == "1") write_file(file, text);
  EXPECT_EQ(text, read_file(file)) << name;
}

TEST(Approved, Console) {
  expect_approved("mixed.txt", console_text(mixed_sample(), "out", {}));
  expect_approved("grid-passed.txt", console_text(grid_sample(false), "out", {}));
  expect_approved("grid-failed.txt", console_text(grid_sample(true, 28), "out", {}));
}

TEST(Approved, Junit) { expect_approved("junit.xml", junit_xml(mixed_sample())); }

TEST(Approved, Markdown) {
  expect_approved("summary.md", summary_markdown(mixed_sample()));
  expect_approved("hostile.md", summary_markdown(hostile_sample()));
}

TEST(Approved, Annotations) { expect_approved("annotations.txt", github_annotations(mixed_sample())); }

TEST(Writers, ThousandsOfDistinctFailuresStayReadable) {
  Report report = grid_sample(true, 28);
  report.findings.clear();
  for (auto& cell : report.cells) cell.warnings = {cell.explanation = "because of " + cell.id};
  EXPECT_LT(split(console_text(report, "out", {}), '\n').size(), 120);
  EXPECT_LT(summary_markdown(report).size(), 100000);
  EXPECT_EQ(split(trim(github_annotations(report)), '\n').size(), 20);
}

TEST(Writers, APartialRunIsMarkedInEveryFormat) {
  Report report = grid_sample(false);
  report.cells.resize(5);
  report.complete = false;
  settle(report);
  EXPECT_THAT(console_text(report, "out", {}), HasSubstr("INCOMPLETE  5 passed, 67 not run"));
  EXPECT_THAT(summary_markdown(report), HasSubstr("this report is partial"));
  EXPECT_THAT(junit_xml(report), HasSubstr("<error type=\"incomplete\""));
  EXPECT_THAT(github_annotations(report), HasSubstr("::error title=gradgate%3A incomplete::"));
}

TEST(Writers, AFindingSaysWhatWasComparedAndItsNumbersAddUp) {
  Report report = grid_sample(false);
  CellReport& cell = report.cells.front();
  cell.verdict = Verdict::mismatch;
  cell.as_expected = false;
  cell.split = true;
  cell.pattern = Pattern::weighting;
  cell.params = {{"world_size", 2}, {"micro_batch", 4}};
  cell.reference_params = {{"world_size", 1}, {"micro_batch", 8}};
  cell.first_divergence = {.step = 1, .metric = "loss", .ratio = 1.00003};
  cell.metrics["gradients"] = sample_metric(70000, 3);
  cell.metrics["gradients"].max_relative_error = 0.42;  // Of a small tensor, whose threshold is wider.
  const std::string text = console_text(report, "out", {});
  EXPECT_THAT(text, HasSubstr("rows count with the wrong weights (mismatch: 2 ranks against one device)"));
  EXPECT_THAT(text, HasSubstr("step 1, a gradient is off by 14%; loss, 1.00003 times the reference"));
  EXPECT_THAT(text, HasSubstr("error 0.14, 70000x of its threshold 2e-06"));
}

/// They run as one script, which a browser would refuse whole. Only the integration tests have a browser.
TEST(Writers, NoTwoOfTheDashboardsScriptsDeclareOneName) {
  std::multiset<std::string> names;
  for (const auto& file : fs::directory_iterator(source_path("reports/dashboard"))) {
    if (file.path().extension() != ".js") continue;
    for (const auto& line : split(read_file(file), '\n')) {
      if (!line.starts_with("const ") && !line.starts_with("let ") && !line.starts_with("function ")) continue;
      const auto start = line.find(' ') + 1;
      names.insert(line.substr(start, line.find_first_of(" (", start) - start));
    }
  }
  EXPECT_GT(names.size(), 10U);
  for (const auto& name : names) EXPECT_EQ(names.count(name), 1U) << name;
}

TEST(Writers, APassOnTheLossAloneSaysSo) {
  Report report = grid_sample(false);
  for (auto& cell : report.cells) cell.metrics.erase("gradients");
  EXPECT_THAT(console_text(report, "out", {}), HasSubstr("The passes rest on loss alone."));
}

TEST(Writers, ColourOnlyWhereTheTerminalHasIt) {
  EXPECT_THAT(console_text(mixed_sample(), "out", {.colour = true}), HasSubstr("\x1b[31mFAILED"));
  EXPECT_THAT(console_text(mixed_sample(), "out", {}), Not(HasSubstr("\x1b")));
}

TEST(HostileText, GivesTheTerminalAndTheRunnerNoCommand) {
  for (std::size_t width = 40; width <= 120; ++width) {  // Wrapping may bring any word to the start of a line.
    const std::string text = console_text(hostile_sample(), hostile_text, {.width = width});
    EXPECT_EQ(text.find_first_of("\x1b\xff"), std::string::npos);
    EXPECT_THAT(text, Not(HasSubstr("##[")));
    for (const auto& line : split(text, '\n')) EXPECT_FALSE(trim(line).starts_with("::")) << line;
  }
  const auto annotations = split(trim(github_annotations(hostile_sample())), '\n');
  ASSERT_EQ(annotations.size(), 2);
  EXPECT_THAT(annotations[0], ::testing::MatchesRegex("::error file=[^:,]*,title=[^:,]*::</script>.*"));
}

TEST(HostileText, IsOnlyTextToAnXmlAndAMarkdownParser) {
  const Sandbox box;
  write_outputs(hostile_sample(), box.path());
  const auto parsed = box.run({"python", "-c", R"(
import re, xml.etree.ElementTree as xml, markdown_it
tree = xml.parse("junit.xml")
print(*sorted({node.tag for node in tree.iter()}), "<img src=x" in tree.find(".//failure").text)
html = markdown_it.MarkdownIt().enable("table").render(open("summary.md").read())
print(*sorted(set(re.findall(r'<(\w+)', html))), html.count("<td>"), html.count("<strong>"))
)"});
  EXPECT_EQ(parsed.output,
            "failure system-out testcase testsuite testsuites True\n"
            "code h2 h3 li p pre strong table tbody td th thead tr ul 14 1\n");
  EXPECT_THAT(box.read("report.html"), Not(HasSubstr("<img src=x")));
}

TEST(HostileText, PrintableKeepsLettersAndShowsControls) {
  EXPECT_EQ(printable("größe 损失 🙂\tok\r\n"), "größe 损失 🙂\tok\n");
  EXPECT_EQ(printable("\x1b[2J\r\xc2\x9b\xe2\x80\xa8"), "\\x1b[2J\\x0d\\u009b\\u2028");
  EXPECT_EQ(printable("\xc0\x80\xed\xa0\x80\xe6"), "\\xc0\\x80\\xed\\xa0\\x80\\xe6");
  EXPECT_EQ(printable("  ::error::x std::vector"), "  \\::error::x std::vector");
  EXPECT_EQ(clipped("ääääääää", 6), "äää...");
}

TEST(Progress, PrintsPlainLinesOffATerminal) {
  const Report report = mixed_sample();
  ::testing::internal::CaptureStderr();
  {
    Progress progress(12);
    progress.started("a reference");
    progress.finished(report.cells[0]);
    progress.say("a \x1b[2J note");
    progress.finished(report.cells[2]);
  }
  EXPECT_EQ(::testing::internal::GetCapturedStderr(),
            "[ 1/12] pass      trainer/world_size=2,case=healthy  0.4 s\n"
            "a \\x1b[2J note\n"
            "[ 2/12] caught (mismatch)  trainer/world_size=2,case=control  0.4 s\n");
}

}  // namespace
}  // namespace gradgate::testing
