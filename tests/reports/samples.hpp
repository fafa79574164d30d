#pragma once

#include <fmt/format.h>

#include <cmath>
#include <limits>

#include "common/text.hpp"
#include "model/report.hpp"

/// Made-up reports, for the tests and the benchmark of what draws them.
namespace gradgate::testing {

/// A metric whose error grows to `used` of its threshold at the last step.
inline MetricReport sample_metric(double used, int tensors = 0, int steps = 4) {
  constexpr double threshold = 2e-6;
  MetricReport metric{.status = used > 1 ? Status::mismatch : Status::pass,
                      .max_relative_error = used * threshold,
                      .threshold = threshold,
                      .threshold_source = ThresholdSource::calibrated,
                      .threshold_used = used,
                      .steps_compared = steps,
                      .tensors_compared = tensors};
  for (int i = 0; i < tensors; ++i) metric.tensors.push_back({.name = fmt::format("blocks.{}.weight", i)});
  for (int step = 1; step <= steps; ++step) {
    const double error = used > 1 ? used * threshold : used * threshold * step / steps;
    metric.steps.push_back(step);
    metric.reference.push_back(4 + (1.0 / step));
    metric.candidate.push_back(metric.reference.back() * (1 - error));
    metric.errors.push_back(error);
    metric.thresholds.push_back(threshold);
    for (int i = 0; i < tensors; ++i) metric.tensors[i].threshold_used.push_back(error / threshold / (1 + (i * i)));
  }
  if (used > 1) metric.first_bad_step = 1;
  if (tensors > 0) metric.worst_tensor = metric.tensors.front().name;
  return metric;
}

inline CellReport& add_cell(Report& report, const Json& params, double used = 0.04) {
  ScenarioReport& scenario = report.scenarios.back();
  std::string id = scenario.name + "/";
  for (const auto& [name, value] : params.items()) {
    id += fmt::format("{}{}={}", id.ends_with('/') ? "" : ",", name,
                      value.is_string() ? value.get<std::string>() : value.dump());
    if (std::ranges::count(scenario.axes, name) == 0) scenario.axes.push_back(name);
  }
  scenario.cells.push_back(id);
  return report.cells.emplace_back(
      CellReport{.id = id,
                 .scenario = scenario.name,
                 .params = params,
                 .verdict = Verdict::pass,
                 .as_expected = true,
                 .split = params.value("world_size", 2) > 1,
                 .seconds = 0.4,
                 .metrics = {{"loss", sample_metric(used / 2)}, {"gradients", sample_metric(used, 3)}},
                 .explanation = "loss and gradients agree at 4 steps",
                 .ranks = {{.rank = 0, .ending = "exit 0", .last_step = 4, .bytes = {{"optimizer", 4096}}}},
                 .command = "python train.py",
                 .reference_command = "python train.py",
                 .repro = shell_join({"gradgate", "repro", "out/report.json", id})});
}

inline void make_stopped(CellReport& cell, Verdict verdict, const std::string& explanation) {
  cell.verdict = verdict;
  cell.as_expected = verdict == Verdict::skipped;
  cell.explanation = explanation;
  cell.metrics.clear();
}

inline void make_halved(CellReport& cell) {
  make_stopped(cell, Verdict::mismatch, "loss and every gradient are 0.5 of the reference from step 1");
  cell.metrics = {{"loss", sample_metric(250000)}, {"gradients", sample_metric(250000, 3)}};
  cell.first_divergence = {.step = 1, .metric = "loss", .ratio = 0.5};
  cell.pattern = Pattern::loss_and_gradients_scaled;
}

inline Report empty_sample(const std::string& name = "trainer") {
  return {.environment = {{"gradgate", "0.1.0"},
                          {"started", "2026-01-05T10:00:00Z"},
                          {"commit", "0123456789abcdef"},
                          {"dirty", false},
                          {"versions", {{"torch", "2.13.0"}}}},
          .seconds = 12.5,
          .plan = "a1b2",
          .scenarios = {{.name = name, .path = "gates/trainer.yaml", .text = "version: 1\n"}}};
}

/// 72 cells for each seed. With `broken`, those with several ranks and the custom loss fail.
inline Report grid_sample(bool broken, int seeds = 1) {
  Report report = empty_sample();
  Finding finding{.scenario = "trainer",
                  .explanation = "loss and every gradient are 1/world_size of the reference from step 1",
                  .condition = "fails exactly when world_size > 1 and loss = custom"};
  for (int i = 0; i < 72 * seeds; ++i) {
    const int world_size = 1 << (i / 24 % 3);
    const bool custom = i / 4 % 2 == 1;
    Json params = {{"world_size", world_size},
                   {"accumulation", 1 << (i / 8 % 3)},
                   {"loss", custom ? "custom" : "model"},
                   {"zero", i % 4}};
    if (seeds > 1) params["seed"] = i / 72;
    CellReport& cell = add_cell(report, params, 0.003 * world_size * (1 + (i % 24)));
    if (!broken || world_size == 1 || !custom) continue;
    make_halved(cell);
    finding.cells.push_back(cell.id);
  }
  if (broken) report.findings.push_back(finding);
  settle(report);
  return report;
}

inline void add_hang(Report& report) {
  CellReport& cell = add_cell(report, {{"world_size", 3}, {"case", "hang"}});
  make_stopped(cell, Verdict::hang, "rank 0 is in broadcast #7, where ranks 1 and 2 are in all_reduce");
  cell.ranks.clear();
  for (int rank = 0; rank < 3; ++rank) {
    const int line = rank == 0 ? 41 : 58;
    cell.ranks.push_back(
        {.rank = rank,
         .ending = "ended by the gate",
         .last_step = 2,
         .last_collective =
             {{7, rank == 0 ? "broadcast" : "all_reduce", {32, 8}, "fp32", "cpu", fmt::format("train.py:{}", line)}},
         .stack = fmt::format("Current thread 0x7f{} (most recent call first):\n  File \"train.py\", line {} in main\n",
                              rank, line),
         .log_tail = "step 2 loss 4.5\n"});
  }
}

inline void add_crash(Report& report) {
  CellReport& cell = add_cell(report, {{"world_size", 2}, {"case", "crash"}});
  make_stopped(cell, Verdict::crash, "rank 1 failed first: KeyError: 'labels'");
  cell.diagnosis = {.pattern = Pattern::crash, .rank = 1};
  cell.ranks = {{.rank = 0, .ending = "exit 1", .log = "cells/5/rank-0.log", .log_tail = "Connection closed by peer\n"},
                {.rank = 1,
                 .ending = "exit 1",
                 .log = "cells/5/rank-1.log",
                 .log_tail = " 0%\r 50%\r 100%\nTraceback (most recent call last):\nKeyError: 'labels'\n"}};
}

/// One cell of each kind.
inline Report mixed_sample() {
  Report report = empty_sample();
  const auto add = [&](const char* name) -> CellReport& {
    return add_cell(report, {{"world_size", 2}, {"case", name}});
  };
  add("healthy").warnings = {"the logged loss is that of one rank"};
  make_halved(add("halved"));
  report.cells.back().confirmation = {.first_threshold_used = 250000, .second_threshold_used = 240000};
  make_halved(add("control"));
  report.cells.back().expected = {Verdict::mismatch, Verdict::nonfinite};
  report.cells.back().as_expected = true;
  CellReport& fixed = add("fixed");
  fixed.expected = {Verdict::mismatch};
  fixed.expected_why = "each rank divides by its own token count";
  fixed.as_expected = false;
  add_hang(report);
  add_crash(report);
  CellReport& overflow = add("overflow");
  make_stopped(overflow, Verdict::nonfinite, "NaN first appears at step 4 on rank 1");
  MetricReport& loss = overflow.metrics["loss"] = sample_metric(0.1);
  loss.status = Status::nonfinite;
  loss.first_bad_step = 4;
  loss.candidate.back() = std::numeric_limits<double>::quiet_NaN();
  loss.errors.back() = loss.max_relative_error = loss.threshold_used = HUGE_VAL;
  make_stopped(add("silent"), Verdict::inconclusive, "the command logged no loss");
  make_stopped(add("uneven"), Verdict::skipped, "global_batch 16 does not divide by 3");
  settle(report);
  return report;
}

/// Markup of every kind in which a report is shown.
inline const std::string hostile_text =
    "</script><img src=x onerror=\"document.title='owned'\"><a href=\"#x\">a</a>]]>&amp;%{x}{{cells}} ##[error]x "
    "[a](b) **b** | `c` \x1b[2J\xff\n::error::forged\n```\n# heading";

inline Report hostile_sample() {
  Report report = empty_sample(hostile_text);
  report.scenarios.back().path = hostile_text;
  report.environment["commit"] = hostile_text;
  report.warnings = {hostile_text};
  add_cell(report, {{"__proto__", "constructor"}, {"<b>axis</b>", 1}});
  CellReport& cell = add_cell(report, {{"__proto__", "<i>value</i>\n::error::forged"}, {"<b>axis</b>", 2}});
  make_halved(cell);
  cell.verdict = Verdict::hang;
  cell.explanation = cell.command = hostile_text;
  cell.metrics["gradients"].tensors.front().name = "<a href=\"#x\">a</a>%{x}";
  cell.metrics["gradients"].worst_tensor = hostile_text;
  cell.ranks = {{.ending = hostile_text, .stack = hostile_text, .log = hostile_text, .log_tail = hostile_text}};
  settle(report);
  return report;
}

}  // namespace gradgate::testing
