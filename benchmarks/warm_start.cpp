// A 12-cell grid through TRL's own `trl sft`, warm and cold. Needs `trl` on PATH. `warm` as the argument skips the cold
// side.

#include "measure.hpp"

namespace {

using namespace gradgate;

constexpr const char* scenario = R"(version: 1
name: trl
subject:
  launcher: none
  command: trl sft --nproc_per_node {world_size} --master_addr 127.0.0.1 --master_port {port}
           --model_name_or_path model --dataset_name data --output_dir {out} --use_cpu --bf16 false
           --per_device_train_batch_size {micro_batch} --gradient_accumulation_steps {accumulation}
           --gradient_checkpointing {checkpointing} --max_steps {steps} --logging_steps 1 --learning_rate 1e-3
           --save_strategy no --report_to none
  env: {HF_HOME: "{shared}", HF_HUB_OFFLINE: "1", HF_HUB_DISABLE_TELEMETRY: "1"}
params: {global_batch: 8, steps: 3}
reference: {params: {checkpointing: "false"}}
grid: {world_size: [1, 2], accumulation: [1, 2, 4], checkpointing: ["false", "true"]}
)";

}  // namespace

int main(int argc, char** argv) {
  if (!find_program("trl", "/", environment_variable("PATH"))) {
    fmt::print("Skipped: `trl` is not on PATH. Install TRL in a virtual environment over this one.\n");
    return 0;
  }
  const gradgate::testing::Sandbox sandbox;
  sandbox.write("trl.yaml", scenario);
  bench::measure(sandbox, {"python", gradgate::testing::source_path("benchmarks/peers/trl_inputs.py")});
  const auto warm = bench::measure(sandbox, {"gradgate", "run", "trl.yaml"});
  fmt::print("| start | CPU seconds | wall seconds |\n|---|---|---|\n| warm | {:.0f} | {:.0f} |\n", warm.cpu_seconds,
             warm.seconds);
  if (argc > 1 && argv[1] == std::string_view("warm")) return 0;
  const auto cold = bench::measure(sandbox, {"gradgate", "run", "trl.yaml", "--cold"});
  fmt::print("| `--cold` | {:.0f} | {:.0f} |\n| ratio | {:.1f} | {:.1f} |\n", cold.cpu_seconds, cold.seconds,
             cold.cpu_seconds / warm.cpu_seconds, cold.seconds / warm.seconds);
}
