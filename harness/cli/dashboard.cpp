#include "reports/dashboard.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "command.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "reports/outputs.hpp"

namespace gradgate::cli {
namespace {

struct DashboardOptions {
  std::vector<std::string> reports;
  std::string output = "dashboard.html";
  bool keep_order = false;
};

/// `dashboard -o */report.json`, with the name forgotten, must not cost a report.
void refuse_other_than_page(const fs::path& output) {
  const auto extension = lower(output.extension().string());
  if (fs::exists(output) && extension != ".html" && extension != ".htm") {
    throw InputError(fmt::format("{} exists and is not a page; give -o a name that ends in .html", output.string()));
  }
}

int draw_dashboard(const DashboardOptions& options) {
  const fs::path output = options.output;
  refuse_other_than_page(output);
  // Only the latest run is kept whole, so a long history takes little memory.
  std::multimap<std::string, std::string> outlines;
  Report latest;
  for (const auto& path : options.reports) {
    Report report = without_secrets(read_report(path));
    const std::string started = options.keep_order ? "" : dump_json(report.environment.value("started", Json("")));
    if (const auto added = outlines.emplace(started, run_outline(report)); std::next(added) == outlines.end()) {
      latest = std::move(report);
    }
  }
  std::vector<std::string> earlier;
  earlier.reserve(outlines.size());
  for (auto& entry : outlines) earlier.push_back(std::move(entry.second));
  earlier.pop_back();
  std::error_code ignored;  // Writing says what is wrong with the folder.
  fs::create_directories(output.parent_path(), ignored);
  write_file(output, dashboard_html(latest, earlier));
  fmt::print("Drew {} in {}\n", counted(outlines.size(), "run"), printable_line(output.string()));
  return 0;
}

Action define_dashboard(CLI::App& app) {
  auto options = std::make_shared<DashboardOptions>();
  app.add_option("REPORT", options->reports, "report.json files, or their folders")->required();
  app.add_option("-o,--output", options->output, "The page to write")->type_name("FILE")->capture_default_str();
  app.add_flag("--keep-order", options->keep_order, "Take the runs as given, the oldest first, not by their start");
  app.footer(
      "Examples:\n"
      "  gradgate dashboard main-out branch-out --keep-order -o changes.html\n"
      "  gradgate dashboard nightly/*/report.json -o history.html");
  return [options] { return draw_dashboard(*options); };
}

const Command dashboard_command(80, "dashboard", "Draw one run, compare two, or show many over time", define_dashboard);

}  // namespace
}  // namespace gradgate::cli
