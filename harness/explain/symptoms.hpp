#pragma once

#include <optional>
#include <string>
#include <vector>

#include "explain/explain.hpp"

namespace gradgate {

/// What the patterns of a mismatch look at.
struct Symptoms {
  const Judgement& judgement;
  const Trace& reference;
  const Trace& candidate;
  const Json& params;
  std::int64_t step;  ///< Of the first divergence.

  [[nodiscard]] bool bad(const char* metric) const { return judgement.diverges_first(metric); }

  /// Compared at this step, and not beyond its threshold there.
  [[nodiscard]] bool good(const char* metric) const;

  [[nodiscard]] const std::vector<std::string>& bad_tensors(const char* metric) const;

  /// A metric's relative error and its threshold at a step; zero where it has none.
  [[nodiscard]] double error(const char* metric, std::int64_t at) const;
  [[nodiscard]] double threshold(const char* metric, std::int64_t at) const;

  /// "from step 3", with a word on the resume if that is where it starts.
  [[nodiscard]] std::string since() const;
  [[nodiscard]] bool at_resume() const;

  /// "1/world_size × the reference"
  [[nodiscard]] std::string times_reference(double ratio) const;
};

/// "`embed.weight`", or "5 of 28 tensors, all norms (`a`, `b`, …)".
std::string name_tensors(const std::vector<std::string>& names, std::size_t total);

/// Each pattern gives nothing where it does not fit.
std::optional<Explanation> input_pattern(const Symptoms& symptoms);
std::optional<Explanation> weights_pattern(const Symptoms& symptoms);
std::optional<Explanation> gradient_pattern(const Symptoms& symptoms);
std::optional<Explanation> update_pattern(const Symptoms& symptoms);
std::optional<Explanation> scalar_pattern(const Symptoms& symptoms);

}  // namespace gradgate
