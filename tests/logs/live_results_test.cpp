#include "samples.hpp"
#include "support/sandbox.hpp"

/// Results of a probed training, whose log does not count as its trace does.
namespace gradgate::testing {
namespace {

constexpr const char* training = R"(
import json, sys, torch
accumulation, style, bug, out = int(sys.argv[1]), *sys.argv[2:]
torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
rows, held_out = torch.randn(2 * accumulation, 8 // accumulation, 4), torch.randn(8, 4)
wrong = 2 if bug == "doubled" and accumulation > 1 else 1

def evaluate():
    with torch.no_grad():
        return model(held_out).square().mean().item()

seen = 0
for epoch in (1, 2):
    total = 0
    for batch, x in enumerate(rows, 1):
        loss = model(x).square().mean()
        (loss / accumulation).backward()
        total, seen = total + loss.item(), seen + 1
        if batch % accumulation == 0:
            optimizer.step()
            optimizer.zero_grad()
        if style == "batches":
            print(f"Epoch: [{epoch}][{batch}/{len(rows)}] loss {loss:.6f} acc {(x > 0).float().mean():.4f}")
        if style == "steps":
            print(f"step {seen} loss {loss:.6f}")
    print(f"step {seen} val_mse {evaluate():.6f}" if style == "steps" else f"Epoch {epoch} loss {total:.6f} val_mse {evaluate():.6f}")
with open(f"{out}/test_results.json", "w") as file:
    json.dump({"rmse": evaluate() ** 0.5 * wrong}, file)
)";

TEST(LiveResults, AreComparedInOrderWhereTheLogCountsMicroBatchesOrEpochs) {
  const Sandbox sandbox;
  sandbox.write("train.py", training);
  sandbox.write("gate.yaml", R"(
subject: {command: "python train.py {accumulation} {style} {bug} {out}"}
params: {bug: none}
grid: {accumulation: [2], style: [batches, steps, epochs]}
include: [{accumulation: 2, style: epochs, bug: doubled}]
)");
  const Finished finished = sandbox.run({"gradgate", "run", "gate.yaml"});
  const Json cells = sandbox.json("gradgate-out/report.json")["cells"];
  ASSERT_EQ(cells.size(), 4U) << finished.output;
  for (std::size_t healthy = 0; healthy < 3; ++healthy) {
    const Json& cell = cells[healthy];
    EXPECT_EQ(cell["verdict"], "pass") << finished.output;
    EXPECT_EQ(cell["metrics"]["val_mse"]["steps"], Json({2, 4})) << cell["id"];
    EXPECT_EQ(cell["metrics"]["test_rmse"]["steps"], Json({4})) << cell["id"];
  }
  EXPECT_EQ(cells[3]["verdict"], "mismatch");
  EXPECT_EQ(cells[3]["first_divergence"]["metric"], "test_rmse");
}

}  // namespace
}  // namespace gradgate::testing
