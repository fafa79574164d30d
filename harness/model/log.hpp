#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gradgate {

struct Point {
  std::int64_t step = 0;
  double value = 0;
  float rounding = 0;       ///< How far the true value may lie from the printed one.
  std::int32_t window = 1;  ///< The value is a mean over this many steps, ending at `step`.
};

struct Series {
  std::string logged_as;
  std::vector<Point> points;  ///< By increasing step, each step once.
};

/// The scalars of one run, whatever format they came in.
struct Log {
  std::string format;
  std::map<std::string, Series> series;  ///< By metric name.
  std::vector<std::string> notes;        ///< What reading did, such as dropping steps repeated after a resume.
  std::vector<std::string> warnings;
  std::vector<std::string> names;         ///< The first of the names that it has numbers for, metrics or not.
  bool by_trainer = false;                ///< Written by the Transformers Trainer.
  bool counts_from_one = false;           ///< The format says so; otherwise the steps must tell.
  bool counts_lines = false;              ///< It prints no steps, and a line may stand for several.
  double epochs_per_step = 0;             ///< If it logs epochs. Tells how many steps another log's line stands for.
  std::optional<std::int64_t> steps_run;  ///< If it says so apart from its rows.
};

/// The commonest distance between steps; 0 for fewer than two. An extra point at the first step does not count.
std::int64_t usual_interval(const std::vector<Point>& points);

}  // namespace gradgate
