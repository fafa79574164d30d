#include <fmt/format.h>

#include "common/text.hpp"
#include "reports/escape.hpp"
#include "reports/summary_text.hpp"
#include "reports/writers.hpp"

namespace gradgate {
namespace {

std::string annotation(std::string_view level, std::string_view file, std::string_view title,
                       std::string_view message) {
  return fmt::format("::{} {}title={}::{}\n", level, file.empty() ? "" : "file=" + workflow_property(file) + ",",
                     workflow_property(title), workflow_message(clipped(message, 4000)));
}

}  // namespace

std::string github_annotations(const Report& report) {
  constexpr std::size_t most = 10;  // Of each level in a step; GitHub shows no more.
  std::string text;
  std::size_t errors = 0;
  if (const auto shortfall = shortfall_text(report); !shortfall.empty()) {
    text += annotation("error", "", "gradgate: " + lower(verdict_heading(report)), shortfall);
    ++errors;
  }
  for (const auto& cause : causes_of(report)) {
    if (cause.standing < Standing::unjudged || ++errors > most) break;
    const CellReport& first = *cause.cells.front();
    std::string message = cause.explanation;
    for (const auto& line : {cause.condition, cells_text(cause.cells), first.repro}) {
      if (!line.empty()) message += "\n" + line;
    }
    const auto scenario = std::ranges::find(report.scenarios, first.scenario, &ScenarioReport::name);
    text += annotation("error", scenario == report.scenarios.end() ? "" : scenario->path,
                       fmt::format("gradgate: {}, in {}", cause.outcome, counted(cause.cells.size(), "cell")), message);
  }
  const auto warnings = warning_lines(report);
  for (std::size_t i = 0; i < std::min(warnings.size(), most); ++i) {
    text += annotation("warning", "", "gradgate", warnings[i]);
  }
  if (const auto devices = devices_text(report); !devices.empty())
    text += annotation("notice", "", "gradgate", devices);
  return text;
}

}  // namespace gradgate
