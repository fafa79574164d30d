"""A training on its own generations gets the reference's tokens, and still computes its own advantages."""

import pytest
import torch
import torch.distributed as dist
from pinning import layout, rank
from trainings import assert_same
from transformers import LlamaConfig, LlamaForCausalLM

PROMPTS = torch.tensor([[3, 4, 5], [6, 7, 8]]).repeat_interleave(4, 0)


def reinforce(share=lambda rows: rows.chunk(layout()[0])[rank()], *, local_baseline=False, only_logs=False):
    def training():
        torch.seed()
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        model = LlamaForCausalLM(LlamaConfig(vocab_size=16, pad_token_id=0, **sizes))
        wrapped = torch.nn.parallel.DistributedDataParallel(model) if dist.is_initialized() else model
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for _ in range(3):
            prompts = share(PROMPTS)
            rows = model.generate(prompts, attention_mask=torch.ones_like(prompts), do_sample=True, max_new_tokens=6)
            if only_logs:
                rows = torch.randint(13, 16, (len(prompts), 9))
            rewards = rows.sum(1).float()
            baseline = rewards.mean()
            if dist.is_initialized() and not local_baseline:
                dist.all_reduce(baseline, dist.ReduceOp.AVG)
            chosen = wrapped(rows).logits[:, :-1].log_softmax(-1).gather(2, rows[:, 1:, None])[..., 0]
            ((chosen * (rows[:, 1:] > 0)).sum(1) * (baseline - rewards)).mean().div(100).backward()
            optimizer.step()
            optimizer.zero_grad()

    return training


@pytest.mark.parametrize("training", [reinforce(), reinforce(lambda rows: rows[rank() :: layout()[0]])])
def test_two_ranks_draw_the_references_completions(pinned, training):
    reference, candidate = pinned(training, accumulation=1)
    assert_same(candidate, reference)
    assert candidate.fact("pin_trouble") is None
    assert candidate.fact("rollouts_source").startswith("test_pin_rollouts.py")


def test_a_baseline_of_one_ranks_rewards_is_not_hidden(pinned):
    reference, candidate = pinned(reinforce(local_baseline=True), accumulation=1)
    assert set(candidate.rows(1)) < set(reference.rows(1))
    with pytest.raises(AssertionError):
        assert_same(candidate, reference, ["gradient"], [1])


def test_other_prompts_are_told_of(pinned):
    _, candidate = pinned(reinforce(), accumulation=1, candidate=reinforce(lambda rows: rows[:4] + 1))
    assert "other prompts" in candidate.fact("pin_trouble")["what"]


def test_generations_that_are_not_trained_on_stay_the_scripts_own(pinned):
    _, candidate = pinned(reinforce(only_logs=True), accumulation=1)
    assert candidate.fact("rollouts_source") is None
    assert "samples" in candidate.fact("pinned")
