#include "planted.hpp"

namespace gradgate::testing {

TEST(Line, IsFoundBetweenLayoutsThoughTheirPaddingDiffers) {
  using ::testing::HasSubstr;
  const Planted cells({{"means", "summed / count", "summed / (labels != -100).sum()"},
                       {"hook", "return x + self.down(hidden)",
                        "hidden.register_hook(lambda g: g * world)\n        return x + self.down(hidden)"}},
                      between_layouts);
  EXPECT_EQ(cells.named("means"), "values, certain");
  EXPECT_EQ(cells.named("hook"), "gradient, certain");
  EXPECT_THAT(cells["hook"].at("explanation"), ::testing::Not(HasSubstr("a term of the loss")));
  EXPECT_THAT(cells["means"].at("explanation"), HasSubstr("the loss is divided wrongly"));
  EXPECT_THAT(cells.output(), HasSubstr("2 ranks, 2 micro-batches against one device"));
  EXPECT_THAT(cells.output(), HasSubstr(fmt::format("::error file=means/train.py,line={},", cells.line_of("means"))));
}

TEST(Line, IsFoundBetweenProgramsWithNoWordOfRanks) {
  const Planted cells({{"rates", "100.0 **", "1000.0 **"},
                       {"order", "(shares @ v).transpose(1, 2)", "(shares @ v).reshape(len(x), -1, 3, 8)"},
                       {"detach", "return x + self", "x = x.detach()\n        return x + self"},
                       {"clip", "parameters(), 0.5)", "parameters(), 0.25)"},
                       {"rate", "(optimizer, 0.9)", "(optimizer, 0.8)"},
                       {"option", "momentum = 0.9", "momentum = 0.8"},
                       {"flag", "lr=0.1", "lr=0.1, nesterov=True"}},
                      between_programs);
  EXPECT_EQ(cells.named("rates"), "values, certain");
  EXPECT_THAT(cells["rates"].at("explanation"), ::testing::HasSubstr("the argument `x` that it gives `blocks.0`"));
  EXPECT_EQ(cells.named("order"), "values, certain");
  EXPECT_EQ(cells.named("detach"), "cut, certain");
  EXPECT_EQ(cells.named("clip"), "update, certain");
  EXPECT_EQ(cells.named("rate"), "rate");
  EXPECT_EQ(cells.named("option"), "number");
  EXPECT_EQ(cells.named("flag"), "optimizer");
  EXPECT_THAT(cells.output(), ::testing::Not(::testing::ContainsRegex("rank|shard|padding")));
}

TEST(Line, IsFoundWhereTheLoopRunsNoOperator) {
  const Planted layouts(
      {{"cleared", "(loss * world).backward()", "optimizer.zero_grad()\n        (loss * world).backward()"},
       {"past", "logits = model(", "logits = decoder("},
       {"flag", "logits = model(", "model.require_backward_grad_sync = False\n        logits = model("},
       {"rate", "scheduler.step()", "for _ in window: scheduler.step()"}},
      between_layouts);
  EXPECT_EQ(layouts.named("cleared"), "cleared");
  EXPECT_EQ(layouts.named("past"), "unsynced");
  EXPECT_EQ(layouts.named("flag"), "unsynced");
  EXPECT_EQ(layouts.named("rate"), "scheduler");
  const Planted ranks({{"sum", "momentum = 0.9",
                        "model.register_comm_hook(None, lambda _, bucket: dist.all_reduce(bucket.buffer(), "
                        "async_op=True).get_future().then(lambda sent: sent.value()[0]))\nmomentum = 0.9"}},
                      "params: {global_batch: 8, world_size: 2}");
  EXPECT_EQ(ranks.named("sum"), "summed");
  const Planted programs({{"kept", "optimizer.zero_grad()", "decoder.head.zero_grad()"}}, between_programs);
  EXPECT_EQ(programs.named("kept"), "kept");
}

TEST(Line, IsNotTakenForAHarmlessChangeBesideIt) {
  const std::string masked = "shares = scores.masked_fill(~mask, -torch.inf).softmax(";
  const Planted cells({{"data", masked + "3)", "x = x.data\n        " + masked + "-1)"},
                       {"number", "scores = q @ k.transpose(2, 3) / 8**0.5",
                        "root = 24**0.5\n        scores = q @ k.transpose(2, 3) / root"},
                       {"slope", "hidden = functional.gelu(self.up(x))",
                        "def backward(ctx, g): return g * slope(*ctx.saved_tensors)\n"
                        "        def slope(x): return (1 + (x / 2**0.5).erf()) / 2\n"
                        "        def forward(ctx, x): ctx.save_for_backward(x); return functional.gelu(x)\n"
                        "        parts = {'forward': staticmethod(forward), 'backward': staticmethod(backward)}\n"
                        "        hidden = type('Gelu', (torch.autograd.Function,), parts).apply(self.up(x))"}},
                      between_programs);
  EXPECT_EQ(cells.named("data"), "cut, certain");
  EXPECT_EQ(cells.named("slope"), "gradient");
  EXPECT_EQ(cells.named("number"), "number");
}

TEST(Line, IsFoundOutsideThePassAndWhereAResultIsDropped) {
  const std::string waves = "(torch.arange(32)[:, None] * rates)";
  const Planted cells(
      {{"buffer", "self.waves = " + waves + ".sin()", "self.register_buffer('waves', " + waves + ".cos())"},
       {"weights", "optimizer.zero_grad()", "optimizer.zero_grad(); decoder.head.weight.data.mul_(0.9)"},
       {"no_clip", "clip_grad_norm_(model.parameters(), 0.5)", "clip_grad_norm_(iter([]), 0.5)"}},
      between_programs);
  EXPECT_THAT(cells.named("buffer"), ::testing::StartsWith("values"));
  EXPECT_THAT(cells.named("weights"), ::testing::StartsWith("values"));
  EXPECT_EQ(cells.named("no_clip"), "left_out");
}

TEST(Line, IsNotCertainWhereAnotherMayBeAtFault) {
  const std::string norm = "norm = torch.stack([w.grad.norm() for w in [*model.parameters()][rank::world]]).norm()";
  const Planted layouts({{"part", "nn.utils.clip_grad_norm_(model.parameters(), 0.5)",
                          norm + "\n    dist.all_reduce(norm)\n    for w in model.parameters(): w.grad /= norm"}},
                        between_layouts);
  EXPECT_EQ(layouts.named("part"), "update");
  EXPECT_THAT(layouts["part"].at("explanation"), ::testing::Not(::testing::HasSubstr("backward pass first differs")));
  const Planted programs({{"whole", "scores = q @ k.transpose(2, 3) / 8**0.5",
                           "root = 4**0.5\n        scores = q @ k.transpose(2, 3) / root"},
                          {"flag", "shares = scores.masked_fill(~mask, -torch.inf).softmax(3)",
                           "is_causal = mask is None\n"
                           "        shares = scores.masked_fill(~mask & is_causal, -torch.inf).softmax(3)"}},
                         between_programs);
  EXPECT_EQ(programs.named("whole"), "number");
  EXPECT_EQ(programs.named("flag"), "number");
}

TEST(Line, IsFoundThoughLittleShowsIt) {
  const Planted cells({{"small", "normed = self.norm(x)",
                        "normed = functional.layer_norm(x, (24,), self.norm.weight) + (bias := self.norm.bias * 1); "
                        "bias.register_hook(lambda g: g * world)"},
                       {"order", "heads = (shares @ v).transpose(1, 2)",
                        "heads = (shares @ v).permute(2, 0, 1, 3).reshape(len(x), -1, 3, 8)"},
                       {"scaling", "loss = summed / count", "loss = summed / count / accumulation"}},
                      between_layouts);
  EXPECT_THAT(cells.named("small"), ::testing::StartsWith("gradient"));
  EXPECT_THAT(cells.named("order"), ::testing::StartsWith("values"));
  EXPECT_EQ(cells.named("scaling"), "factor");
}

TEST(Line, IsWherePythonComputesTheFirstNumberThatDiffersBetweenLayouts) {
  const std::string length = "(micro_batch * accumulation * world)\nscheduler = None";
  const Planted cells(
      {{"scaled", "peak = 0.1", "peak = 0.1 * world**0.5"},
       {"mixed", "x + hidden /", "x + (hidden - hidden.mean(0)) /"},
       {"by_rank", "peak = 0.1", "peak = 0.1 * (1 + dist.get_rank())"},
       {"counter", "seen += len(inputs) * world", "seen += len(inputs)"},
       {"length", length, "micro_batch\nscheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, length)"},
       {"ahead", length,
        "micro_batch\nscheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda at: 1 - at / length)"}},
      between_layouts, "python", "scheduled.py");
  for (const char* bug : {"scaled", "by_rank", "counter", "length", "ahead"})
    EXPECT_EQ(cells.named(bug), "number") << bug;
  // Python's one tracing hook also pins the rows of `get_batch`.
  EXPECT_THAT(cells.named("mixed"), ::testing::StartsWith("values"));
  EXPECT_THAT(cells["by_rank"].at("explanation"), ::testing::HasSubstr("That is on rank 1"));
  EXPECT_THAT(cells["scaled"].at("explanation"), ::testing::HasSubstr("the 0.141421 that is set at scaled/train.py"));
}

TEST(Line, IsWherePythonComputesTheFirstNumberThatDiffersBetweenPrograms) {
  const Planted cells({{"constant", "SHARPNESS = 1.5", "SHARPNESS = 2.5"},
                       {"argument", "Block(2)", "Block(3)"},
                       {"default", "default=0.01", "default=0.02"},
                       {"parameter", "head_start=8", "head_start=12"},
                       {"named_default", "WARM_UP_ROWS = 80", "WARM_UP_ROWS = 60"},
                       {"swapped", "make_optimizer((0.9, 0.95))", "make_optimizer((0.95, 0.9))"},
                       {"group", "warm_up(seen)\n", "warm_up(seen if group is optimizer.param_groups[0] else 0)\n"}},
                      between_programs, "python", "scheduled.py");
  for (const char* bug : {"constant", "argument", "default", "parameter", "named_default", "swapped"})
    EXPECT_EQ(cells.named(bug), "number") << bug;
  EXPECT_EQ(cells.named("group"), "rate");
  EXPECT_THAT(cells["group"].at("explanation"),
              ::testing::HasSubstr("at step 2 it is 0.01, and 0.02 in the reference"));
}

TEST(Line, IsWhereAWeightGetsAnotherStart) {
  const std::string wrap = "model = nn.parallel.DistributedDataParallel(decoder";
  const Planted programs({{"drawn", wrap, "nn.init.normal_(decoder.head.weight, std=2)\n" + wrap},
                          {"constant", "spread = 0.5", "spread = 0.05"},
                          {"lost", "nn.init.normal_(decoder.embed.weight, std=spread)", "pass"}},
                         between_programs);
  EXPECT_EQ(programs.named("drawn"), "start");
  EXPECT_THAT(programs["drawn"].at("explanation"), ::testing::HasSubstr("`head.weight` is set at drawn/train.py"));
  EXPECT_EQ(programs.named("constant"), "number");
  const Json& lost = programs["lost"].at("cause").at("source");
  EXPECT_EQ(lost.at("seen"), "last_set");
  EXPECT_EQ(lost.at("reference").at("line"), programs.line_of("lost"));

  const Planted layouts(
      {{"branch", wrap, "if world > 1: decoder.blocks[1].norm.weight.data.mul_(2)\n" + wrap},
       {"apart", wrap, "torch.manual_seed(rank); decoder = Decoder(); " + wrap + ", init_sync=False"}},
      between_layouts);
  EXPECT_EQ(layouts.named("branch"), "start");
  EXPECT_EQ(layouts.named("apart"), "unshared");
}

TEST(Line, IsFoundThoughEveryMicroBatchHasTheSameLoss) {
  const Planted cells({{"hook", "return logits",
                        "logits.register_hook(lambda g: g * world ** torch.arange(5))\n        return logits"}},
                      between_layouts, "python", "zero_head.py");
  EXPECT_EQ(cells.named("hook"), "gradient, certain");
  EXPECT_GT(cells["hook"].at("cause").at("location").at("error"), 0.1);
}

TEST(Line, IsWhereATieIsLost) {
  const std::string tie = "head.weight = embed.weight";
  const Planted cells({{"loaded", "model = nn.Sequential(embed, head)",
                        "model = nn.Sequential(embed, head); "
                        "model.load_state_dict({k: v * 1 for k, v in model.state_dict().items()}, assign=True)"},
                       {"data", tie, "head.weight.data = embed.weight.data"}},
                      between_programs, "python", "tied.py");
  EXPECT_EQ(cells.named("loaded"), "start");
  EXPECT_EQ(cells["data"].at("cause").at("source").at("reference").at("text"), tie);
}

TEST(SharedUpdate, IsJudgedOnceTheRanksHaveSentTheirShares) {
  const std::string share = "for at, weight in enumerate(model.parameters()):\n        ";
  const std::string update =
      share + "weight.grad = weight.grad if at % world == rank else None\n    optimizer.step()\n    " + share;
  const Planted cells({{"right", "optimizer.step()", update + "dist.broadcast(weight.data, at % world)"},
                       {"wrong", "optimizer.step()", update + "dist.broadcast(weight.data, 0)"}},
                      between_layouts);
  EXPECT_EQ(cells["right"].at("verdict"), "pass") << cells.output();
  EXPECT_EQ(cells["wrong"].at("verdict"), "mismatch");
  EXPECT_THAT(cells["wrong"].at("explanation"), ::testing::Not(::testing::HasSubstr("replicas differ")));
}

}  // namespace gradgate::testing
