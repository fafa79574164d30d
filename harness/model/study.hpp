#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "model/sketch.hpp"

/// What one rank recorded of the step that it was asked to study: see docs/trace-format.md.
namespace gradgate {

/// A mean that the loss is made of, as autograd has it.
struct LossTerm {
  double count = 0;   ///< What it is a mean over.
  double weight = 0;  ///< The derivative of the loss by it.
  bool of_labels = false;
};

/// One micro-batch, from its forward pass to the end of its backward pass.
struct StudiedPass {
  std::vector<std::string> rows;
  double tokens = 0;
  double labels = 0;
  double shifted_labels = 0;  ///< Without each row's first, which a causal model does not predict.
  std::vector<LossTerm> terms;
  std::map<std::string, Sketch> gradients;  ///< What it alone gives each weight, before any reduction.
};

/// A tensor that enters or leaves a module.
struct ModulePort {
  std::string module;
  std::int64_t call = 0;
  bool output = false;
  std::string slot;  ///< Which argument or result it is, and where its rows lie.
  bool gradient = false;

  auto operator<=>(const ModulePort&) const = default;
};

using RowSketch = std::array<double, 8>;

struct Activation {
  ModulePort port;
  std::int64_t order = 0;  ///< In the forward pass. A gradient has that of its tensor.
  std::string caller;      ///< The module that made the call; empty for the script.
  std::string line;        ///< Of the call.
  std::vector<std::string> rows;
  std::vector<RowSketch> values;  ///< One for each of `rows`.
};

struct ModuleSource {
  std::string class_name;
  std::string source;  ///< `file:line` of its `forward`.
  std::string caller;  ///< The module that called it first.
};

struct Study {
  std::vector<StudiedPass> passes;
  std::vector<Activation> activations;
  std::map<std::string, ModuleSource> modules;
  std::vector<std::string> called;  ///< Their names, in the order of their first calls.
};

}  // namespace gradgate
