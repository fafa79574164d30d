#pragma once

#include <CLI/CLI.hpp>

#include "gate/gate.hpp"

namespace gradgate::cli {

/// An option that may be given many times, with one word each.
inline void add_repeated(CLI::App& app, const char* name, std::vector<std::string>& words, const char* form,
                         const char* help) {
  app.add_option(name, words, help)->type_name(form)->allow_extra_args(false);
}

/// The options of every command that runs trainings.
inline void add_gate_options(CLI::App& app, GateOptions& options) {
  app.add_option("--out", options.out, "The folder for the report and the runs")
      ->type_name("DIR")
      ->default_str(options.default_out);
  add_repeated(app, "--set", options.overrides.set, "K=V", "Fix a parameter, or narrow an axis to one value");
  add_repeated(app, "--threshold", options.overrides.thresholds, "METRIC=X", "A relative error, auto or off");
  app.add_option("-j,--jobs", options.runner.jobs, "Runs side by side (default: as many as the cores hold)")
      ->type_name("N")
      ->check(CLI::Range(1, 4096).description(""));
  app.add_flag("--cold", options.runner.cold, "Start every run anew, with no warm processes");
}

/// Those of the commands that run a grid.
inline void add_grid_options(CLI::App& app, GateOptions& options) {
  add_gate_options(app, options);
  add_repeated(app, "--only", options.only, "K=V,…", "Run the cells with these values, or with this id");
  app.add_flag("--fail-fast", options.fail_fast, "Stop at the first cell that fails");
  app.add_flag("--strict", options.strict, "Count a skipped cell as a failure");
}

}  // namespace gradgate::cli
