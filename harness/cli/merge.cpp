#include "reports/merge.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "command.hpp"
#include "common/error.hpp"
#include "reports/outputs.hpp"
#include "run/cell_report.hpp"
#include "run/output_folder.hpp"

namespace gradgate::cli {
namespace {

struct MergeOptions {
  std::vector<std::string> reports;
  std::string out = "gradgate-out";
};

int merge_reports(const MergeOptions& options) {
  std::vector<ShardReport> shards;
  shards.reserve(options.reports.size());
  for (const fs::path path : options.reports) {
    const fs::path folder = fs::is_directory(path) ? path : path.parent_path();
    std::error_code absent;
    if (fs::equivalent(fs::is_directory(path) ? path / "report.json" : path, fs::path(options.out) / "report.json",
                       absent)) {
      throw InputError(fmt::format("the merge would replace {}; choose another --out", path.string()));
    }
    shards.push_back({.name = path, .folder = folder, .report = read_report(path)});
  }
  Report report = merge_shards(std::move(shards), options.out);
  conclude_report(report);
  const OutputFolder out(options.out, "gradgate-out");  // Only now: a refused merge leaves the folder as it was.
  return publish(report, out.path());
}

Action define_merge(CLI::App& app) {
  auto options = std::make_shared<MergeOptions>();
  app.add_option("REPORT", options->reports, "The report.json of every shard, or their folders")->required();
  app.add_option("--out", options->out, "The folder for the whole report")->type_name("DIR")->capture_default_str();
  app.footer(
      "Example:\n"
      "  gradgate run grid.yaml --shard 1/2 --out shards/1\n"
      "  gradgate run grid.yaml --shard 2/2 --out shards/2\n"
      "  gradgate merge shards/* --out gradgate-out");
  return [options] { return merge_reports(*options); };
}

const Command merge_command(70, "merge", "Join the shards of a run into one report", define_merge);

}  // namespace
}  // namespace gradgate::cli
