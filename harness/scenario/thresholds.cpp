#include "scenario/thresholds.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "common/text.hpp"
#include "model/metrics.hpp"
#include "scenario/scenario.hpp"

namespace gradgate {

void check_metric_name(const Node& where, const std::string& name) {
  const Names standard(metric::names.begin(), metric::names.end());
  if (name.empty()) where.fail("a metric needs a name, such as `loss`");
  if (std::ranges::find(standard, name) != standard.end()) return;

  const std::map<std::string, std::string> other_words{{"lr", metric::learning_rate},
                                                       {"gradient_norm", metric::grad_norm},
                                                       {"grads", metric::gradients},
                                                       {"params", metric::parameters},
                                                       {"weights", metric::parameters}};
  const auto other = other_words.find(lower(name));
  const std::string near = suggestion(other == other_words.end() ? name : other->second, standard);
  // `z_loss` and `cost` are few edits from `loss`, but no slips.
  const bool qualified = name != "val_loss" && std::ranges::any_of(standard, [&](const std::string& known) {
                           return name.ends_with("_" + known) || name.starts_with(known + "_");
                         });
  const bool short_word = name.size() <= 4 && !contains(near, "`" + lower(name.substr(0, 1)));
  if (!near.empty() && !qualified && !short_word) where.fail(fmt::format("unknown metric `{}`{}", name, near));
}

Threshold read_threshold(const Node& node) {
  check_metric_name(node, node.key);
  const std::string word = lower(node.as_text());
  if (word == "auto") return {};
  if (!parse_flag(word).value_or(true)) return {.kind = Threshold::Kind::off};
  const bool percent = word.ends_with('%');
  const Json number = Value::parse(trim(word.substr(0, word.size() - (percent ? 1 : 0)))).json;
  if (!number.is_number() || number < 0) node.fail_type("`auto`, `off` or a relative error such as 1e-4");
  return {.kind = Threshold::Kind::fixed, .value = number.get<double>() / (percent ? 100 : 1)};
}

std::map<std::string, Threshold> parse_thresholds(const std::vector<std::string>& words) {
  std::map<std::string, Threshold> thresholds;
  for (const std::string& word : words) {
    const Node node = Node::from_option("--threshold", word);
    thresholds[node.key] = read_threshold(node);
  }
  return thresholds;
}

}  // namespace gradgate
