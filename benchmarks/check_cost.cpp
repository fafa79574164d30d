// What a default `check` costs beside one bare run, for the README's example and for a model of 100M parameters. The
// optional arguments are the folder that holds an earlier release's `gradgate`, the number of rounds, and `small`.

#include "measure.hpp"

namespace {

using namespace gradgate;

constexpr const char* large_training = R"(import argparse, torch, torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler

parser = argparse.ArgumentParser()
parser.add_argument("--batch", type=int)
parser.add_argument("--accum", type=int)
args = parser.parse_args()
dist.init_process_group("gloo")
torch.manual_seed(0)
rows = torch.randint(1, 16000, (80, 17))
layers = [nn.Sequential(nn.LayerNorm(1024), nn.Linear(1024, 4096), nn.GELU(), nn.Linear(4096, 1024)) for _ in range(8)]
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Embedding(16000, 1024), *layers, nn.Linear(1024, 16000)))
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
for number, tokens in enumerate(DataLoader(rows, args.batch, sampler=DistributedSampler(rows)), 1):
    (nn.functional.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten()) / args.accum).backward()
    if number % args.accum == 0:
        optimizer.step()
        optimizer.zero_grad()
)";

void compare(const gradgate::testing::Sandbox& sandbox, const std::string& script, const std::string& earlier,
             int rounds) {
  const auto check = [&](const std::string& program, const std::string& out) {
    return std::vector<std::string>{program,         "check",   "--out",         out, "--", "python", script, "--batch",
                                    "{micro_batch}", "--accum", "{accumulation}"};
  };
  std::vector<bench::Contender> sides{{.name = "`check`", .command = check("gradgate", "now")},
                                      {.name = "a bare run on two ranks",
                                       .command = {"torchrun", "--standalone", "--local-addr", "127.0.0.1",
                                                   "--nproc-per-node", "2", script, "--batch", "8", "--accum", "1"}}};
  if (!earlier.empty())
    sides.push_back({.name = "the earlier release's", .command = check(fs::absolute(earlier) / "gradgate", "earlier")});
  bench::take_turns(sandbox, sides, rounds);
  fmt::print("| {} | wall seconds | CPU seconds | `check` takes, in wall time | in CPU |\n|---|---|---|---|---|\n",
             script);
  for (const auto& side : sides) {
    fmt::print("| {} | {:.1f} | {:.1f} | {:.2f} × | {:.2f} × |\n", side.name, bench::median(side.seconds),
               bench::median(side.cpu_seconds), bench::median(sides[0].seconds) / bench::median(side.seconds),
               bench::median(sides[0].cpu_seconds) / bench::median(side.cpu_seconds));
  }
}

}  // namespace

int main(int argc, char** argv) {
  const gradgate::testing::Sandbox sandbox;
  const std::string earlier = argc > 1 ? argv[1] : "";
  // Gloo's threads abort a bare run if Python ends before they have freed their last collective.
  const std::string pause = "\nimport time\ntime.sleep(0.05)\n";
  sandbox.write("example.py", read_file(gradgate::testing::source_path("scenarios/example/train.py")) + pause);
  sandbox.write("large.py", large_training + pause);
  compare(sandbox, "example.py", earlier, argc > 2 ? std::stoi(argv[2]) : 3);
  if (argc <= 3) compare(sandbox, "large.py", earlier, 1);
}
