#include "run/baseline_file.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "command.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "reports/outputs.hpp"

namespace gradgate::cli {
namespace {

struct BaselineOptions {
  fs::path report;
  fs::path output;
};

int keep_baseline(const BaselineOptions& options) {
  const Report report = read_report(options.report);
  const std::string text = baseline_text(report);
  if (fs::exists(options.output) && fs::file_size(options.output) > 0 && !is_baseline(options.output)) {
    throw InputError(fmt::format("{} exists and is not a baseline; give -o another name", options.output.string()));
  }
  write_file(options.output, text);
  const std::size_t kept = Json::parse(text)["cells"].size();
  fmt::print("Kept {} in {}", counted(kept, "cell"), printable(options.output.string()));
  fmt::print("{}\n",
             kept == report.cells.size() ? "" : fmt::format("; the other {} did not pass", report.cells.size() - kept));
  return 0;
}

Action define_baseline(CLI::App& app) {
  const auto options = std::make_shared<BaselineOptions>();
  app.add_option("REPORT", options->report, "report.json, or its folder")->required();
  app.add_option("-o,--output", options->output, "The file to write, and commit")->type_name("FILE")->required();
  app.footer(
      "Examples:\n"
      "  gradgate baseline gradgate-out -o gate.baseline.json\n"
      "  gradgate run gate.yaml --baseline gate.baseline.json");
  return [options] { return keep_baseline(*options); };
}

const Command baseline_command(60, "baseline", "Keep a run as the standard for later ones", define_baseline);

}  // namespace
}  // namespace gradgate::cli
