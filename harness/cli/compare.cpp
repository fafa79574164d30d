#include <CLI/CLI.hpp>
#include <memory>

#include "command.hpp"
#include "commands/compare.hpp"
#include "reports/outputs.hpp"
#include "run/output_folder.hpp"

namespace gradgate::cli {
namespace {

Action define_compare(CLI::App& app) {
  const auto request = std::make_shared<CompareRequest>();
  app.add_option("runs", request->runs, "Logs, folders or traces: one or more references, then the candidate")
      ->type_name("REFERENCE… CANDIDATE")
      ->required();
  app.add_option("--out", request->out, "The folder for the report")->type_name("DIR")->default_str("gradgate-out");
  app.add_option("--precision", request->precision, "Picks the default thresholds: fp64, fp32, tf32, fp16 or bf16")
      ->type_name("TYPE");
  app.add_option("--threshold", request->thresholds, "The relative error that a metric may have, or auto, or off")
      ->type_name("METRIC=X")
      ->allow_extra_args(false);
  app.add_option("--require", request->require, "Metrics that must be compared")
      ->type_name("METRIC,…")
      ->delimiter(',')
      ->allow_extra_args(false);
  app.add_option("--metric", request->metrics, "A metric's name in the logs; of two, the first is the reference's")
      ->type_name("METRIC=NAME[,NAME]")
      ->allow_extra_args(false);
  app.add_option("--pattern", request->pattern, "A regular expression for console lines, with named groups")
      ->type_name("REGEX");
  app.add_option("--steps", request->steps, "Compare only these steps, counted from 1; either end may be left out")
      ->type_name("A:B");
  app.add_option("--smooth", request->smooth, "Compare the loss and the gradient norm as means of N values")
      ->type_name("N");
  app.footer(
      "Several references give a band of normal variation.\n\n"
      "Examples:\n"
      "  gradgate compare one-gpu/trainer_state.json eight-gpus/trainer_state.json --precision bf16\n"
      "  gradgate compare tensorboard/ train.log --metric loss=train/nll,nll --steps 1:200\n"
      "  gradgate compare seed1.csv seed2.csv seed3.csv new-chip.csv --smooth 50\n"
      R"(  gradgate compare a.log b.log --pattern 'it=(?P<step>\d+) L=(?P<loss>\S+)')");
  return [request] {
    const Report report = compare_runs(*request);
    const OutputFolder out(request->out, "gradgate-out");
    return publish(report, out.path());
  };
}

const Command compare_command(40, "compare", "Judge finished runs from their logs or traces", define_compare);

}  // namespace
}  // namespace gradgate::cli
