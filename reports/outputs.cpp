#include "reports/outputs.hpp"

#include <unistd.h>

#include <cstdio>
#include <fstream>

#include "reports/dashboard.hpp"
#include "reports/writers.hpp"

namespace gradgate {

void write_outputs(const Report& report, const fs::path& folder) {
  const Report masked = without_secrets(report);
  std::error_code ignored;  // Writing says what is wrong with the folder.
  fs::create_directories(folder, ignored);
  // If the disk fills up, an earlier run's page must not be left beside this run's report.
  for (const char* name : {"junit.xml", "summary.md", "report.html"}) ::unlink((folder / name).c_str());
  write_file(folder / "report.json", report_json(masked));
  write_file(folder / "junit.xml", junit_xml(masked));
  write_file(folder / "summary.md", summary_markdown(masked));
  write_file(folder / "report.html", dashboard_html(masked));
}

void announce(const Report& report, const fs::path& folder) {
  const Report masked = without_secrets(report);
  std::fputs(console_text(masked, folder, Terminal::of(STDOUT_FILENO)).c_str(), stdout);
  if (environment_variable("GITHUB_ACTIONS") == "true") std::fputs(github_annotations(masked).c_str(), stdout);
  std::fflush(stdout);
  if (const auto path = environment_variable("GITHUB_STEP_SUMMARY"); !path.empty()) {
    std::ofstream summary(path, std::ios::app);
    summary << summary_markdown(masked) << '\n' << std::flush;
    if (!summary) std::fputs("gradgate: cannot add to the file that GITHUB_STEP_SUMMARY names\n", stderr);
  }
}

}  // namespace gradgate
