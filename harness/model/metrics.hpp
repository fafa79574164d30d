#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

/// The metrics that the gate knows by name. docs/development.md says how to add one.
namespace gradgate::metric {

inline constexpr const char* loss = "loss";
inline constexpr const char* grad_norm = "grad_norm";
inline constexpr const char* learning_rate = "learning_rate";
inline constexpr const char* tokens_seen = "tokens_seen";
inline constexpr const char* eval_loss = "eval_loss";
inline constexpr const char* gradients = "gradients";
inline constexpr const char* parameters = "parameters";
inline constexpr const char* replicas = "replicas";
inline constexpr const char* samples = "samples";
inline constexpr const char* buffers = "buffers";
inline constexpr const char* saved = "saved";
inline constexpr const char* start = "start";
inline constexpr const char* leaks = "leaks";
inline constexpr const char* options = "options";
inline constexpr const char* data = "data";

enum class Form : std::uint8_t {
  number,   ///< One a step, which a log can hold.
  tensors,  ///< Compared one by one.
  count,    ///< Of things that must be the same. It has no ratio, and no place in a baseline.
};

struct Definition {
  std::string_view name;
  Form form = Form::number;
  bool exact = false;  ///< Round-off cannot move it, so it is never calibrated.
  int order = 7;       ///< Where a step produces it, so that a cause comes before its effects.
  /// The relative error allowed without calibration, in fp64, fp32, fp16 or tf32, and bf16: see
  /// docs/reference/thresholds.md.
  std::array<double, 4> defaults{1e-10, 1e-5, 1e-4, 2e-4};
};

inline constexpr std::array table{
    Definition{.name = loss, .order = 1},
    Definition{.name = grad_norm, .order = 3, .defaults = {1e-10, 1e-4, 5e-3, 1e-2}},
    // Some frameworks hold the rate in fp32.
    Definition{.name = learning_rate, .exact = true, .order = 4, .defaults = {1e-6, 1e-6, 1e-6, 1e-6}},
    Definition{.name = tokens_seen, .exact = true, .defaults = {}},
    Definition{.name = eval_loss},
    Definition{.name = gradients, .form = Form::tensors, .order = 2, .defaults = {1e-10, 1e-4, 2e-2, 1e-1}},
    Definition{.name = parameters, .form = Form::tensors, .order = 6, .defaults = {1e-8, 1e-2, 2e-1, 4e-1}},
    Definition{.name = replicas, .form = Form::count, .exact = true, .order = 5, .defaults = {}},
    Definition{.name = samples, .form = Form::count, .exact = true, .order = 0, .defaults = {}},
    Definition{.name = buffers, .form = Form::tensors, .order = 6, .defaults = {1e-10, 1e-5, 2e-3, 1e-2}},
    Definition{.name = saved, .form = Form::count, .exact = true, .defaults = {}},
    Definition{.name = start, .form = Form::count, .exact = true, .order = 0, .defaults = {}},
    Definition{.name = leaks, .form = Form::count, .exact = true, .order = 0, .defaults = {}},
    Definition{.name = data, .form = Form::count, .exact = true, .order = 1, .defaults = {}},
    Definition{.name = options, .form = Form::count, .exact = true, .order = 4, .defaults = {}},
};

inline constexpr auto names = [] {
  std::array<std::string_view, table.size()> all;
  std::ranges::transform(table, all.begin(), &Definition::name);
  return all;
}();

/// A metric of the user's own is a number like the loss.
constexpr Definition define(std::string_view name) {
  const auto* const found = std::ranges::find(table, name, &Definition::name);
  return found == table.end() ? Definition{} : *found;
}

}  // namespace gradgate::metric
