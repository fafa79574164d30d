#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "command.hpp"
#include "common/error.hpp"
#include "common/text.hpp"
#include "options/builtin.hpp"
#include "reports/terminal.hpp"

namespace gradgate::cli {
namespace {

struct FaultsOptions {
  std::vector<std::string> names;
  bool json = false;
};

std::vector<builtin::Fault> chosen_faults(const std::vector<std::string>& names) {
  const auto& catalogue = builtin::faults();
  if (names.empty()) return catalogue;
  std::vector<std::string> known;
  known.reserve(catalogue.size());
  for (const builtin::Fault& fault : catalogue) known.push_back(fault.name);
  std::vector<builtin::Fault> chosen;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(catalogue, name, &builtin::Fault::name);
    if (found == catalogue.end())
      throw InputError(fmt::format("there is no fault `{}`{}", name, suggestion(name, known)));
    chosen.push_back(*found);
  }
  return chosen;
}

void print_fault(const builtin::Fault& fault, bool with_example) {
  const Terminal terminal = Terminal::of(STDOUT_FILENO);
  const auto field = [&](const char* label, const std::string& text) {
    fmt::print("  {} {}\n", terminal.dim(fmt::format("{:<9}", label)), text);
  };
  fmt::print("{}: {}\n", terminal.bold(fault.name), fault.mechanism);
  field("needs", fault.needs);
  field("shows as", fault.shows_as);
  field("source", fault.reported_in);
  if (with_example)
    field("scenario", dump_json({{"version", 1}, {"subject", "builtin"}, {"include", Json::array({fault.example})}}));
  fmt::print("\n");
}

int list_faults(const FaultsOptions& options) {
  Json list = Json::array();
  for (const builtin::Fault& fault : chosen_faults(options.names)) {
    if (!options.json) print_fault(fault, !options.names.empty());
    list.push_back({{"name", fault.name},
                    {"mechanism", fault.mechanism},
                    {"needs", fault.needs},
                    {"shows_as", fault.shows_as},
                    {"reported_in", fault.reported_in},
                    {"example", fault.example}});
  }
  if (options.json) {
    fmt::print("{}\n", dump_json({{"version", 1}, {"faults", list}}, 2));
  } else if (options.names.empty()) {
    fmt::print("{}. `gradgate faults NAME` gives a scenario that shows one.\n", counted(list.size(), "fault"));
  }
  return 0;
}

Action define_faults(CLI::App& app) {
  const auto options = std::make_shared<FaultsOptions>();
  app.add_option("name", options->names, "Show only these, each with a scenario in which it acts");
  app.add_flag("--json", options->json, "Print the catalogue as JSON");
  app.footer(
      "Examples:\n"
      "  gradgate faults\n"
      "  gradgate faults mean_of_means");
  return [options] { return list_faults(*options); };
}

const Command faults_command(90, "faults", "List the known bugs that the built-in trainer can reproduce",
                             define_faults);

}  // namespace
}  // namespace gradgate::cli
