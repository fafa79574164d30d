#include "scenario/shard_keys.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/axes.hpp"
#include "scenario/keys.hpp"

namespace gradgate {
namespace {

ShardRule read_shard_rule(const Node& entry) {
  entry.allow_only(keys::shard());
  ShardRule rule{.pattern = entry.key};
  const Node& dim = entry.at("dim", "0");
  if (dim.as_text() != "list") {
    if (!whole_value(dim.text).json.is_number_integer()) dim.fail_type("the number of a dimension, or `list`");
    rule.dim = dim.as_integer(0);
  } else if (entry.key.find('*') == std::string::npos) {
    dim.fail("`dim: list` needs a `*` in the place of the entry's number, as in `experts.*`");
  }
  if (const Node* blocks = entry.find("blocks")) rule.blocks = blocks->as_integer(1);
  return rule;
}

/// The ranks are in Megatron's order: tensor, context, data and pipeline parallel. Any other axis is innermost.
std::int64_t ranks_in_a_row(const std::string& over, const Params& params) {
  const auto tensor = params.integer("tensor_parallel", 1);
  if (over == "context_parallel") return tensor;
  if (over == "data_parallel") return tensor * params.integer("context_parallel", 1);
  return over == "pipeline_parallel" ? params.integer("world_size", 1) / params.integer(over, 1) : 1;
}

}  // namespace

void read_shard_keys(const Node& node, Subject& subject) {
  for (const char* name : {"shards", "rename"}) {
    const Node* key = node.find(name);
    if (key != nullptr && !subject.probe.enabled)
      key->fail(fmt::format("`{}` is the probe's work; set `probe: true`", name));
  }
  if (const Node* shards = node.find("shards")) {
    for (const Node& entry : shards->as_map()) {
      subject.probe.shards.push_back(read_shard_rule(entry));
      subject.shard_axes.push_back(entry.at("over", "tensor_parallel"));
    }
  }
  if (const Node* rename = node.find("rename")) {
    for (const Node& entry : rename->as_map()) {
      if (std::ranges::count(entry.as_text(), '*') > std::ranges::count(entry.key, '*'))
        entry.fail(fmt::format("`{}` has more `*` than its pattern `{}`; each stands for one of those", entry.text,
                               entry.key));
      subject.probe.rename.emplace_back(entry.key, entry.text);
    }
  }
}

std::vector<ShardRule> shard_rules(const Subject& subject, const Params& params) {
  std::vector<ShardRule> rules;
  for (std::size_t i = 0; i < subject.shard_axes.size(); ++i) {
    const Node& over = subject.shard_axes[i];
    const std::string& name = over.as_text();
    const Value* size = params.find(name);
    const bool known = axis::find(name) != nullptr || name == "data_parallel";
    if (size == nullptr ? !known : !size->json.is_number_integer())
      over.fail_type("a parameter that counts ranks, such as `tensor_parallel` or `world_size`");
    ShardRule rule = subject.probe.shards[i];
    rule.parts = params.integer(name, 1);
    // The reference keeps a parameter that the gate does not know to be a layout's, and has one rank all the same.
    if (rule.parts < 2 || params.integer("world_size", 1) == 1) continue;
    rule.every = std::max<std::int64_t>(ranks_in_a_row(name, params), 1);
    rules.push_back(std::move(rule));
  }
  return rules;
}

}  // namespace gradgate
