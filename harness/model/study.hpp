#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/sketch.hpp"
#include "model/source.hpp"

/// What one rank recorded of the step that it was asked to study: see docs/reference/trace-format.md.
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
  std::string argument;    ///< The name of an input, if it has one.
  std::vector<std::string> rows;
  std::vector<RowSketch> values;  ///< One for each of `rows`.
};

struct ModuleSource {
  std::string class_name;
  std::string source;  ///< `file:line` of its `forward`.
  std::string caller;  ///< The module that called it first.
};

/// Sums over the elements of a tensor. Only the last depends on their order.
struct Marks {
  double count = 0;
  double sizes = 0;
  double squares = 0;
  double sum = 0;
  double ordered = 0;
};

/// A tensor that an operator made in a followed step.
struct OperatorResult {
  std::int64_t id = 0;  ///< The probe's own number, which rises with time.
  std::string operation;
  int site = -1;                     ///< In `Study::sites`; -1 for none.
  std::vector<std::size_t> callers;  ///< The sites of the user's own calls around it, innermost first.
  std::vector<std::size_t> inputs;   ///< Earlier ones in `Study::results`.
  int pass = 0;                      ///< The backward passes before it.
  bool backward = false;
  bool learned = false;  ///< It depends on a weight.
  bool is_weight = false;
  bool is_collective = false;
  bool is_given = false;                   ///< It was made before the recording, or out of its sight.
  bool is_exact = false;                   ///< It holds whole numbers.
  bool cuts = false;                       ///< No gradient passes through it to an input that needs one.
  std::optional<std::int64_t> forward_id;  ///< Of the result whose backward pass it belongs to.
  std::optional<Marks> whole;
  std::optional<Marks> rows;  ///< Without padding, and the same wherever a row stands in its batch.
};

/// A result that the step ends in.
struct Sink {
  enum class Kind : std::uint8_t { loss, gradient, weight };

  Kind kind = Kind::loss;
  std::string name;
  std::size_t result = 0;
};

inline constexpr std::array<std::string_view, 3> sink_names{"loss", "gradient", "weight"};
constexpr const auto& names_of(Sink::Kind) { return sink_names; }

/// A number that a line of the user's Python set, passed to a function, returned or spelled out.
struct PythonNumber {
  std::string name;
  double value = 0;
  std::size_t site = 0;
  std::vector<std::size_t> inputs;  ///< Earlier ones in `Study::numbers`.
  bool is_count = false;            ///< It is an `int`, and so no flag.
  bool in_set_up = false;           ///< It was made before the first training pass.
};

/// The numbers that the line of an operator reads, or that an optimizer's option may come from.
struct NumberUse {
  std::string option;  ///< Empty for a line.
  int site = -1;       ///< For `lr`, the line that last set it or made its scheduler.
  std::vector<std::size_t> numbers;
};

struct Study {
  std::vector<StudiedPass> passes;
  std::vector<Activation> activations;
  std::map<std::string, ModuleSource> modules;
  std::vector<std::string> called;  ///< Their names, in the order of their first calls.
  std::vector<Site> sites;
  std::vector<OperatorResult> results;
  std::vector<Sink> sinks;
  std::vector<PythonNumber> numbers;
  std::vector<NumberUse> uses;
  std::map<std::string, std::vector<std::size_t>> makings;  ///< The sites that gave a tensor its start, in order.
};

}  // namespace gradgate
