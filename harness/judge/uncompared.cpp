#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "judge/results.hpp"
#include "model/metrics.hpp"

namespace gradgate {
namespace {

using Why = PassedOver::Why;

std::string some_names(const std::set<std::string>& names) {
  constexpr std::size_t most = 12;
  const auto end = std::next(names.begin(), static_cast<std::ptrdiff_t>(std::min(names.size(), most)));
  return fmt::format("`{}`{}", fmt::join(names.begin(), end, "`, `"),
                     names.size() > most ? fmt::format(" and {} more", names.size() - most) : "");
}

void warn_of_one_sided(const Alignment& alignment, const Criteria& criteria, Judgement& judgement) {
  for (const auto& [side, names] :
       {std::pair("reference", alignment.only_in_reference), std::pair("candidate", alignment.only_in_candidate)}) {
    // A loss or a norm that one run lacks is an obstacle, and a probe sees a norm only where it knows the clipping.
    auto listed = names;
    std::erase_if(listed, [&](const std::string& name) {
      return criteria.is_off(name) || name == metric::loss || name == metric::grad_norm || name == backward_loss;
    });
    if (listed.empty()) continue;
    judgement.coverage.left_out.push_back(fmt::format("{}, which only the {} has", some_names(listed), side));
    judgement.warnings.push_back(fmt::format("only the {} has {}, which {} not compared", side, some_names(listed),
                                             listed.size() == 1 ? "is" : "are"));
  }
}

void warn_of_unread(const Evidence& evidence, Judgement& judgement) {
  const auto is_nan_in = [](const Run& run, const std::string& name) {
    return std::ranges::any_of(run.log.passed_over,
                               [&](const PassedOver& each) { return each.nonfinite && each.name == name; });
  };
  for (const auto& [run, role] :
       {std::pair{&evidence.reference(), "reference"}, std::pair{evidence.candidate, "candidate"}}) {
    for (const PassedOver& each : run->log.passed_over) {
      const auto where = each.line > 0 ? fmt::format(" in line {}", each.line) : "";
      if (each.nonfinite && each.why != Why::incidental) {
        auto text = fmt::format("the {}'s `{}` is NaN or infinite{} of its log, where it is not compared", role,
                                each.name, where);
        if (judgement.metrics.contains(metric::gradients) || is_nan_in(evidence.reference(), each.name)) {
          judgement.warnings.push_back(std::move(text));
        } else {
          judgement.obstacles.push_back({Pattern::unreadable, text + ". Look at that value before you trust the rest"});
        }
      } else if (each.why == Why::unread && !judgement.metrics.contains(metric::gradients)) {
        judgement.warnings.push_back(
            fmt::format("the {}'s log has `{}`{} and later, which was not read. Describe such lines with "
                        "`gradgate compare --pattern`, or `logs.pattern` in a scenario",
                        role, each.name, where));
      }
    }
  }
}

/// Gradients would show a NaN that matters. Without them, the log is all there is.
void refuse_stray_nan(const Evidence& evidence, Judgement& judgement) {
  const std::size_t line = evidence.candidate->log.stray_nan_line;
  if (line == 0 || judgement.metrics.contains(metric::gradients)) return;
  if (const std::size_t shared = evidence.reference().log.stray_nan_line; shared > 0) {
    return judgement.warnings.push_back(
        fmt::format("both logs have a NaN that is not compared: the reference's in line {}, the candidate's in line {}",
                    shared, line));
  }
  judgement.obstacles.push_back(
      {Pattern::unreadable, fmt::format("line {} of the candidate's log has a NaN that is not compared. Look at that "
                                        "value before you trust the rest",
                                        line)});
}

void list_passed_over(const Alignment& alignment, Judgement& judgement) {
  for (const auto& [why, reason] :
       {std::pair(Why::incidental, "times, rates, memory, counts and settings"),
        std::pair(Why::summary, "summaries, and parts of a step or an evaluation"),
        std::pair(Why::ambiguous, "their meaning or their step is not certain"),
        std::pair(Why::too_many, "over the limit of metrics"), std::pair(Why::unread, "on lines that were not read")}) {
    const auto names = alignment.passed_over.find(why);
    if (names == alignment.passed_over.end()) continue;
    judgement.notes.push_back(fmt::format("seen and not compared: {} ({})", some_names(names->second), reason));
  }
}

/// A closing number can agree while nothing is learnt.
void refuse_results_alone(const Alignment& alignment, const Criteria& criteria, Judgement& judgement) {
  const auto witnesses = [&](const auto& entry) {
    const auto& [name, report] = entry;
    const auto series = alignment.series.find(name);
    if (report.steps_compared == 0 || std::ranges::count(criteria.require, name) > 0) return report.steps_compared > 0;
    return series == alignment.series.end() ||
           (series->second.stage == Stage::stated && !metric::define(name).exact && !series->second.by_order);
  };
  const auto is_compared_result = [](const auto& entry) {
    return !entry.second.pairs.empty() && (entry.second.stage != Stage::stated || entry.second.by_order);
  };
  if (std::ranges::any_of(judgement.metrics, witnesses) || std::ranges::none_of(alignment.series, is_compared_result))
    return;
  judgement.obstacles.push_back(
      {Pattern::nothing_compared,
       "no step of the training was compared: the runs have results in common, but no loss, gradient norm or tensor. "
       "Print lines such as `step 3 loss 1.23`, or name the results that are enough under `require`"});
}

}  // namespace

void report_uncompared(const Alignment& alignment, const Evidence& evidence, const Criteria& criteria,
                       Judgement& judgement) {
  if (evidence.candidate->outcome.kind != Outcome::Kind::finished) return;
  warn_of_one_sided(alignment, criteria, judgement);
  warn_of_unread(evidence, judgement);
  refuse_stray_nan(evidence, judgement);
  list_passed_over(alignment, judgement);
  refuse_results_alone(alignment, criteria, judgement);
}

}  // namespace gradgate
