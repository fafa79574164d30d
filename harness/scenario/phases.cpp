#include "scenario/phases.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "scenario/cells.hpp"
#include "scenario/names.hpp"

namespace gradgate {

bool can_be_interrupted(const Subject& subject) {
  return !subject.builtin && !subject.resumes_by_itself && (subject.probe.enabled || subject.resume);
}

void leave_resume_to_script(Blueprint& blueprint) {
  if (blueprint.subject->resume || !(passes_on(blueprint, resume_at) || passes_on(blueprint, resume_world_size)))
    return;
  const auto marked = [](Subject subject) {
    subject.resumes_by_itself = !subject.resume;
    return std::make_shared<const Subject>(std::move(subject));
  };
  const bool is_shared = blueprint.reference_subject == blueprint.subject;
  blueprint.subject = marked(*blueprint.subject);
  blueprint.reference_subject = is_shared ? blueprint.subject : marked(*blueprint.reference_subject);
}

std::int64_t interrupted_after(const Subject& subject, const Params& params) {
  return can_be_interrupted(subject) ? std::max<std::int64_t>(params.integer(resume_at, 0), 0) : 0;
}

void leave_out_resume(Params& params) {
  for (const char* name : {resume_at, resume_world_size}) {
    if (params.integer(name, 0) > 0) params.set(name, Value::of(0));
  }
}

RunSpec uninterrupted(RunSpec run) {
  leave_out_resume(run.params);
  run.phases.clear();
  run.key = run_key(*run.subject, run.params);
  return run;
}

bool waits_for_resume_key(const RunSpec& run) {
  return !run.subject->builtin && run.subject->resumes_by_itself && run.params.integer(resume_at, 0) > 0;
}

std::optional<std::string> plan_phases(const Blueprint& blueprint, RunSpec& run) {
  const auto step = interrupted_after(*run.subject, run.params);
  if (step == 0) return std::nullopt;
  Params later = given_params(run.params, blueprint.derive);
  if (const auto size = later.integer(resume_world_size, 0); size > 0) later.set("world_size", Value::of(size));
  if (const auto reason = settle(blueprint, *run.subject, later)) return "after the resume, " + *reason;
  run.phases = {{.params = run.params, .last_step = step}, {.params = std::move(later), .first_step = step + 1}};
  return std::nullopt;
}

void check_resume(const Blueprint& blueprint, const std::vector<Cell>& cells) {
  const Subject& subject = *blueprint.subject;
  if (subject.builtin || subject.resumes_by_itself) return;
  const Node& where = subject.resume ? subject.source.at("resume", "") : subject.source;
  bool is_named = false;
  for (const Cell& cell : cells) {
    for (const char* name : {resume_at, resume_world_size}) {
      const Value* value = cell.run.params.find(name);
      if (value == nullptr || !subject.resume || cell.run.params.integer(name, -1) >= 0) continue;
      where.fail(fmt::format("`{}` is `{}` in {}; give it a whole number, or 0 for none", name, value->text, cell.id));
    }
    is_named = is_named || cell.run.params.find(resume_at) != nullptr;
  }
  const bool changes_size =
      std::ranges::any_of(cells, [](const Cell& cell) { return cell.run.params.integer(resume_world_size, 0) > 0; });
  if (!is_named && (subject.resume || changes_size)) {
    where.fail(
        fmt::format("nothing interrupts the training, so `{}` has no effect; set `resume_at` in `params` or `grid`",
                    subject.resume ? "resume" : resume_world_size));
  }
}

}  // namespace gradgate
