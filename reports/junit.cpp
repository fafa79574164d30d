#include <fmt/format.h>
#include <fmt/ranges.h>

#include "reports/escape.hpp"
#include "reports/summary_text.hpp"
#include "reports/wording.hpp"
#include "reports/writers.hpp"

namespace gradgate {
namespace {

struct Suite {
  std::string name;
  std::string cases;
  std::map<Standing, int> counts;
  double seconds = 0;
};

std::string xml_attribute(std::string_view text) { return xml_text(printable_line(text)); }

std::string count_attributes(std::map<Standing, int> counts, double seconds) {
  int total = 0;
  for (const auto& entry : counts) total += entry.second;
  return fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}")", total,
                     counts[Standing::failed], counts[Standing::unjudged], counts[Standing::skipped], seconds);
}

std::string junit_case(const CellReport& cell, Standing standing) {
  const auto message = xml_attribute(fmt::format("{}: {}", outcome_text(cell), cause_text(cell)));
  std::vector<std::string> lines{fmt::format("{}: {}", outcome_text(cell), cause_text(cell))};
  if (const auto where = placement_text(cell.coverage.placement); !where.empty() && cell.verdict != Verdict::pass)
    lines.push_back("It ran " + where);
  for (const auto& warning : cell.warnings) lines.push_back("warning: " + warning);
  if (standing >= Standing::unjudged) {
    const auto evidence = evidence_lines(cell);
    lines.insert(lines.end(), evidence.begin(), evidence.end());
    if (!cell.repro.empty()) lines.push_back("$ " + cell.repro);
  }
  const auto body = xml_text(fmt::format("{}", fmt::join(lines, "\n")));
  std::string content = fmt::format("<system-out>{}</system-out>", body);
  if (standing == Standing::skipped) content = fmt::format(R"(<skipped message="{}"/>)", message);
  if (standing >= Standing::unjudged) {
    content = fmt::format(R"(<{0} type="{1}" message="{2}">{3}</{0}>)",
                          standing == Standing::failed ? "failure" : "error", name_of(cell.verdict), message, body);
  }
  return fmt::format("    <testcase classname=\"{}\" name=\"{}\" time=\"{:.3f}\">\n      {}\n    </testcase>\n",
                     xml_attribute(cell.scenario), xml_attribute(cell.id), cell.seconds, content);
}

}  // namespace

std::string junit_xml(const Report& report) {
  std::vector<Suite> suites;
  std::map<Standing, int> counts;
  for (const auto& cell : report.cells) {
    auto suite = std::ranges::find(suites, cell.scenario, &Suite::name);
    if (suite == suites.end()) suite = suites.insert(suite, {.name = cell.scenario});
    const Standing standing = standing_of(cell, report.strict);
    suite->cases += junit_case(cell, standing);
    suite->seconds += cell.seconds;
    ++suite->counts[standing];
    ++counts[standing];
  }
  // A reader of this file alone must not take a partial run, or one that gated nothing, for a pass.
  if (const auto shortfall = shortfall_text(report); !shortfall.empty()) {
    const auto run = fmt::format(
        "    <testcase classname=\"gradgate\" name=\"the whole run\" time=\"0.000\">\n"
        "      <error type=\"{}\" message=\"{}\"/>\n    </testcase>\n",
        report.complete ? "inconclusive" : "incomplete", xml_attribute(shortfall));
    suites.push_back({.name = "gradgate", .cases = run, .counts = {{Standing::unjudged, 1}}});
    ++counts[Standing::unjudged];
  }
  std::string xml = fmt::format("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"gradgate\" {}>\n",
                                count_attributes(counts, report.seconds));
  for (const auto& suite : suites) {
    xml += fmt::format("  <testsuite name=\"{}\" {}>\n{}  </testsuite>\n", xml_attribute(suite.name),
                       count_attributes(suite.counts, suite.seconds), suite.cases);
  }
  return xml + "</testsuites>\n";
}

}  // namespace gradgate
