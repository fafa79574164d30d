#include <fmt/format.h>

#include "builtin.hpp"
#include "common/text.hpp"
#include "parse.hpp"

namespace gradgate::builtin {
namespace {

std::optional<std::string> division_problem(const Options& options, const Layout& layout, const char* size_name) {
  const std::int64_t replica = layout.tensor_parallel * layout.pipeline_parallel;
  if (layout.world_size > options.layout.world_size) {
    return fmt::format("{} {} is more than the run's {} processes", size_name, layout.world_size,
                       options.layout.world_size);
  }
  if (layout.world_size % replica != 0) {
    return fmt::format("{} {} does not divide by tensor_parallel × pipeline_parallel = {}", size_name,
                       layout.world_size, replica);
  }
  if (options.global_batch % (layout.data_parallel() * layout.accumulation) != 0) {
    return fmt::format("global_batch {} does not divide by data_parallel {} × accumulation {} at {} {}",
                       options.global_batch, layout.data_parallel(), layout.accumulation, size_name, layout.world_size);
  }
  return std::nullopt;
}

std::optional<std::string> model_problem(const Options& options) {
  const Layout& layout = options.layout;
  if (options.width % options.heads != 0) {
    return fmt::format("width {} does not divide into {} heads", options.width, options.heads);
  }
  if (options.heads % layout.tensor_parallel != 0) {
    return fmt::format("{} heads do not divide over tensor_parallel {}", options.heads, layout.tensor_parallel);
  }
  if (options.text_file.empty() && options.vocabulary < layout.tensor_parallel) {
    return "the vocabulary has fewer tokens than there are tensor ranks";
  }
  if (options.layers < layout.pipeline_parallel) {
    return fmt::format("{} cannot fill {} pipeline stages", counted(options.layers, "layer"), layout.pipeline_parallel);
  }
  if (layout.sequence_parallel && layout.tensor_parallel == 1) return "sequence_parallel needs tensor_parallel above 1";
  return std::nullopt;
}

std::optional<std::string> resume_problem(const Options& options) {
  if (options.resume_at == 0) {
    const bool unused = options.save_world_size != 0 || options.resume_world_size != 0 || options.resume_zero >= 0;
    if (unused) return "save_world_size, resume_world_size and resume_zero need resume_at";
    return std::nullopt;
  }
  if (options.resume_at >= options.steps) {
    return fmt::format("resume_at {} leaves none of the {} steps to resume", options.resume_at, options.steps);
  }
  if (auto problem = division_problem(options, options.first_layout(), "save_world_size")) return problem;
  return division_problem(options, options.resumed_layout(), "resume_world_size");
}

std::optional<std::string> device_problem(const Options& options) {
  if (options.tf32 && options.precision != "fp32") return "tf32 applies to precision fp32 alone";
  if (options.device == "cuda") return std::nullopt;
  if (options.layout.backend == "nccl") return "the nccl back end needs device cuda";
  if (options.tf32) return "tf32 needs device cuda";
  if (options.fault == "tokens_seen_on_host") return "the fault tokens_seen_on_host needs device cuda";
  return std::nullopt;
}

}  // namespace

Layout Options::first_layout() const {
  Layout first = layout;
  if (save_world_size > 0) first.world_size = save_world_size;
  return first;
}

Layout Options::resumed_layout() const {
  Layout resumed = layout;
  if (resume_world_size > 0) resumed.world_size = resume_world_size;
  if (resume_zero >= 0) resumed.zero = resume_zero;
  return resumed;
}

Precision Options::compute_precision() const {
  return tf32 ? Precision::tf32 : parse_enum<Precision>(precision).value_or(Precision::fp32);
}

std::optional<std::string> skip_reason(const Json& params) {
  const Options options = parse_options(params);
  if (auto problem = division_problem(options, options.layout, "world_size")) return problem;
  if (auto problem = model_problem(options)) return problem;
  if (auto problem = resume_problem(options)) return problem;
  if (options.fault == "zero_grad_mid_window" && options.layout.pipeline_parallel > 1) {
    return "the fault zero_grad_mid_window evaluates between micro-batches, which a pipeline cannot";
  }
  return device_problem(options);
}

int gpus_needed(const Json& params) {
  const Options options = parse_options(params);
  if (options.device != "cuda") return 0;
  return options.layout.backend == "nccl" ? static_cast<int>(options.layout.world_size) : 1;
}

}  // namespace gradgate::builtin
