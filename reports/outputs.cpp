#include "reports/outputs.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <fstream>

#include "common/error.hpp"
#include "reports/dashboard.hpp"
#include "reports/writers.hpp"

namespace gradgate {
namespace {

void announce(const Report& masked, const fs::path& folder) {
  std::fputs(console_text(masked, folder, Terminal::of(STDOUT_FILENO)).c_str(), stdout);
  if (environment_variable("GITHUB_ACTIONS") == "true") std::fputs(github_annotations(masked).c_str(), stdout);
  std::fflush(stdout);
  if (const auto path = environment_variable("GITHUB_STEP_SUMMARY"); !path.empty()) {
    std::ofstream summary(path, std::ios::app);
    summary << summary_markdown(masked) << '\n' << std::flush;
    if (!summary) std::fputs("gradgate: cannot add to the file that GITHUB_STEP_SUMMARY names\n", stderr);
  }
}

}  // namespace

void write_outputs(const Report& report, const fs::path& folder) {
  using Writer = std::string (*)(const Report&);
  const std::array<std::pair<const char*, Writer>, 4> files{
      {{"report.json", report_json},
       {"junit.xml", junit_xml},
       {"summary.md", summary_markdown},
       {"report.html", [](const Report& latest) { return dashboard_html(latest); }}}};
  const Report masked = without_secrets(report);
  std::error_code ignored;  // Writing says what is wrong with the folder.
  fs::create_directories(folder, ignored);
  // If the disk fills up, an earlier run's page must not be left beside this run's report.
  for (const auto& [name, writer] : files) ::unlink((folder / name).c_str());
  std::vector<std::string> missing;
  std::string cause;
  for (const auto& [name, writer] : files) {
    try {
      // Without report.json, nothing would show the next run that the others are gradgate's to replace.
      if (missing.empty() || fs::exists(folder / "report.json", ignored)) write_file(folder / name, writer(masked));
    } catch (const std::runtime_error& error) {
      if (cause.empty()) cause = error.what();
    }
    if (!fs::exists(folder / name, ignored)) missing.emplace_back(name);
  }
  if (!missing.empty())
    throw MachineError(fmt::format("{}\nMissing from {}: {}", cause, folder.string(), fmt::join(missing, ", ")));
}

int publish(const Report& report, const fs::path& folder) {
  std::string trouble;
  try {
    write_outputs(report, folder);
  } catch (const MachineError& error) {
    trouble = error.what();
  }
  std::error_code ignored;
  announce(without_secrets(report), fs::exists(folder / "report.html", ignored) ? folder : "");
  if (trouble.empty()) return exit_status(report);
  fmt::print(stderr, "gradgate: {}\n", printable(trouble));
  return exit_status(report) == 1 ? 1 : 3;
}

}  // namespace gradgate
