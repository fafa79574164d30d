#include "explain/symptoms.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "common/text.hpp"
#include "explain/ratios.hpp"

namespace gradgate {
namespace {

double entry_at(const Judgement& judgement, const char* metric, std::int64_t step,
                std::vector<double> MetricReport::* list) {
  const auto found = judgement.metrics.find(metric);
  if (found == judgement.metrics.end()) return 0;
  const auto& steps = found->second.steps;
  const auto at = std::ranges::find(steps, step);
  return at == steps.end() ? 0 : (found->second.*list)[at - steps.begin()];
}

std::string family_of(const std::string& name) {
  const std::string text = lower(name);
  if (contains(text, "norm") || contains(text, "ln_") || contains(text, ".ln")) return "norms";
  if (contains(text, "embed") || contains(text, "wte") || contains(text, "wpe")) return "embeddings";
  if (contains(text, "lora")) return "LoRA weights";
  return text.ends_with("bias") ? "biases" : "";
}

}  // namespace

bool Symptoms::good(const char* metric) const { return judgement.ratio(metric, step).has_value() && !bad(metric); }

const std::vector<std::string>& Symptoms::bad_tensors(const char* metric) const {
  static const std::vector<std::string> none;
  const auto found = judgement.bad_tensors.find(metric);
  return bad(metric) && found != judgement.bad_tensors.end() ? found->second : none;
}

double Symptoms::error(const char* metric, std::int64_t at) const {
  return entry_at(judgement, metric, at, &MetricReport::errors);
}

double Symptoms::threshold(const char* metric, std::int64_t at) const {
  return entry_at(judgement, metric, at, &MetricReport::thresholds);
}

bool Symptoms::at_resume() const { return step > 1 && params.value("resume_at", Json()) == step - 1; }

std::string Symptoms::since() const {
  return fmt::format("from step {}{}", step, at_resume() ? ", the first after the resume" : "");
}

std::string Symptoms::times_reference(double ratio) const {
  return times(ratio_names(ratio, params), ratio) + " the reference";
}

std::string name_tensors(const std::vector<std::string>& names, std::size_t total) {
  if (names.size() == 1) return "`" + names.front() + "`";
  if (names.size() >= total) return fmt::format("all {} tensors", names.size());
  std::vector<std::string> shown = names;
  std::ranges::sort(shown);
  const std::string family = shown.empty() ? "" : family_of(shown.front());
  const bool akin =
      !family.empty() && std::ranges::all_of(names, [&](const auto& name) { return family_of(name) == family; });
  shown.resize(std::min<std::size_t>(shown.size(), 3));
  return fmt::format("{} of {} tensors{} (`{}`{})", names.size(), total, akin ? ", all " + family : "",
                     fmt::join(shown, "`, `"), names.size() > shown.size() ? ", …" : "");
}

}  // namespace gradgate
