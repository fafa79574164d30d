#include "model/probe_settings.hpp"

#include <fmt/format.h>

#include "common/json.hpp"

namespace gradgate {
namespace {

/// What only the Python probe reads: see docs/reference/trace-format.md. A default is left out.
Json settings_object(const ProbeSettings& settings) {
  const Steering& steering = settings.steering;
  Json object = Json::object();
  for (const Pin pin : steering.pins) object["pin"].push_back(name_of(pin));
  if (!steering.record.empty()) object["record"] = steering.record;
  if (!steering.replay.empty()) object["replay"] = steering.replay;
  if (!steering.groups.empty()) object["groups"] = steering.groups;
  if (steering.lock_step) object["lock_step"] = true;
  if (steering.full_precision) object["full_precision"] = true;
  if (steering.loss_scale > 0) object["loss_scale"] = steering.loss_scale;
  if (!steering.skipped_steps.empty()) object["skipped_steps"] = steering.skipped_steps;
  if (steering.last_step > 0) object["last_step"] = steering.last_step;
  if (steering.shake > 0) object["shake"] = steering.shake;
  if (settings.byte_limit) object["byte_limit"] = *settings.byte_limit;
  if (const ChosenRows& rows = steering.chosen; !rows.places.empty())
    object["chosen_rows"] = {{"places", rows.places}, {"step", rows.step}, {"alone", rows.alone}};
  if (steering.study) object["study"] = steering.last_step;
  if (steering.follow != Follow::nothing) object["follow"] = name_of(steering.follow);
  if (const auto& visit = steering.visit) {
    object["visit"] = {{"rank", visit->rank},
                       {"dump", visit->dumps ? Json(visit->result) : Json()},
                       {"stop", visit->stops ? Json(visit->stop_at) : Json()}};
  }
  if (settings.debugged_rank) object["debugged_rank"] = *settings.debugged_rank;
  if (steering.reseed) object["reseed"] = true;
  if (!steering.live_norms.empty()) object["live_norms"] = steering.live_norms;
  if (steering.without_census) object["census"] = false;
  if (steering.without_leaks) object["leaks"] = false;
  if (settings.fixed_batch) object["share_rows"] = true;
  if (settings.miniature > 0) object["miniature"] = settings.miniature;
  if (settings.micro_batch > 0) object["micro_batch"] = settings.micro_batch;
  if (!settings.batches.empty()) object["batches"] = settings.batches;
  if (!settings.convert.empty() && !steering.is_reference) object["convert"] = settings.convert;
  if (!settings.changed.empty()) object["changed"] = settings.changed;
  if (settings.stops_only_if_saved) object["stops_only_if_saved"] = true;
  for (const auto& [pattern, dim, blocks, parts, every] : settings.shards) {
    object["shards"].push_back({{"pattern", pattern},
                                {"dim", dim ? Json(*dim) : Json()},
                                {"blocks", blocks},
                                {"parts", parts},
                                {"every", every}});
  }
  for (const auto& [pattern, name] : settings.rename) object["rename"].push_back(Json::array({pattern, name}));
  if (!settings.out.empty()) object["out"] = settings.out;
  if (!settings.cwd.empty()) object["cwd"] = settings.cwd;
  if (!settings.saved.empty()) object["saved"] = settings.saved;
  if (settings.first_step > 1) object["first_step"] = settings.first_step;
  if (settings.stop_at_checkpoint > 0) object["stop_at_checkpoint"] = settings.stop_at_checkpoint;
  return object;
}

}  // namespace

std::map<std::string, std::string> probe_variables(const ProbeSettings& settings, const std::string& trace) {
  if (!settings.enabled) return {};
  std::map<std::string, std::string> variables{{"GRADGATE_TRACE", trace}};
  if (settings.steps) variables["GRADGATE_STEPS"] = std::to_string(*settings.steps);
  if (settings.steering.last_step > 0) variables["GRADGATE_STEPS"] = std::to_string(settings.steering.last_step);
  if (settings.neutralize) variables["GRADGATE_NEUTRALIZE"] = "1";
  if (const Nudge nudge = settings.steering.nudge; nudge.size > 0) {
    variables["GRADGATE_NUDGE"] = fmt::format("{}", nudge.size);
    variables["GRADGATE_NUDGE_SEED"] = std::to_string(nudge.seed);
  }
  if (const Steering& steering = settings.steering; steering.lock_step) {
    if (!steering.record.empty()) variables["GRADGATE_KEEP_WEIGHTS"] = steering.record;
    if (!steering.replay.empty()) variables["GRADGATE_TAKE_WEIGHTS"] = steering.replay;
    if (settings.byte_limit) variables["GRADGATE_BYTE_LIMIT"] = std::to_string(*settings.byte_limit);
  }
  if (const Json object = settings_object(settings); !object.empty())
    variables["GRADGATE_SETTINGS"] = dump_json(object);
  return variables;
}

}  // namespace gradgate
