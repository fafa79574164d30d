"""A small GPT in Megatron-core, written for GPUs, with Megatron's own schedules, gradient buffers and optimizers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import task
import torch
from megatron.core import parallel_state
from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig, finalize_model_grads
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.optimizer import OptimizerConfig, get_megatron_optimizer
from megatron.core.pipeline_parallel import get_forward_backward_func
from megatron.core.tensor_parallel.random import model_parallel_cuda_manual_seed
from megatron.core.transformer import TransformerConfig
from torch import Tensor

parser = task.parser()
parser.add_argument("--tensor-parallel", type=int, default=1)
parser.add_argument("--pipeline-parallel", type=int, default=1)
parser.add_argument("--optimizer", choices=["plain", "distributed", "overlapped"], default="plain")
parser.add_argument("--experts", type=int, default=0)
parser.add_argument("--bug", choices=["none", "undivided"], default="none")
args = parser.parse_args()

torch.distributed.init_process_group("nccl")
torch.cuda.set_device(torch.distributed.get_rank() % torch.cuda.device_count())
expert_parallel = torch.distributed.get_world_size() if args.experts else 1
parallel_state.initialize_model_parallel(
    args.tensor_parallel, args.pipeline_parallel, expert_model_parallel_size=expert_parallel
)
torch.manual_seed(0)
model_parallel_cuda_manual_seed(0)

config = TransformerConfig(
    num_layers=2,
    hidden_size=16,
    num_attention_heads=4,
    gated_linear_unit=True,
    activation_func=torch.nn.functional.silu,
    add_bias_linear=not args.experts,
    hidden_dropout=0.0,
    attention_dropout=0.0,
    num_moe_experts=args.experts or None,
    moe_token_dispatcher_type="alltoall",
    tensor_model_parallel_size=args.tensor_parallel,
    pipeline_model_parallel_size=args.pipeline_parallel,
    expert_model_parallel_size=expert_parallel,
    pipeline_dtype=torch.float32,
    deallocate_pipeline_outputs=True,
    finalize_model_grads_func=finalize_model_grads,
)
gpt = GPTModel(
    config,
    get_gpt_layer_local_spec(config.num_moe_experts),
    vocab_size=task.VOCAB + 1,
    max_sequence_length=task.LENGTH,
    pre_process=parallel_state.is_pipeline_first_stage(),
    post_process=parallel_state.is_pipeline_last_stage(),
    share_embeddings_and_output_weights=True,
).cuda()
overlaps = args.optimizer == "overlapped"
sharding = {"use_distributed_optimizer": args.optimizer != "plain", "overlap_param_gather": overlaps}
model = DistributedDataParallel(config, DistributedDataParallelConfig(overlap_grad_reduce=overlaps, **sharding), gpt)
config.no_sync_func = model.no_sync
optimizer = get_megatron_optimizer(OptimizerConfig(lr=1e-3, clip_grad=0.1, **sharding), [model])


def forward(batches: Iterator[Tensor], stage: Any) -> tuple[Tensor, Any]:
    rows = next(batches).cuda()
    tokens, labels = rows[:, :-1], rows[:, 1:].contiguous()
    positions = torch.arange(tokens.size(1), device="cuda").expand_as(tokens)
    hidden = torch.ones(1, 1, tokens.size(1), tokens.size(1), dtype=torch.bool, device="cuda").triu(1)
    inputs = (tokens, positions) if gpt.pre_process else (None, None)

    def loss_of(losses: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return losses.mean() * (args.accumulation if args.bug == "undivided" else 1), {}

    return stage(*inputs, hidden, labels=labels), loss_of


replicas = parallel_state.get_data_parallel_group()
for batches in task.batches(args, replicas.rank(), replicas.size()):
    model.zero_grad_buffer()
    optimizer.zero_grad()
    get_forward_backward_func()(
        forward_step_func=forward,
        data_iterator=iter(batches),
        model=model,
        num_microbatches=args.accumulation,
        seq_length=task.LENGTH - 1,
        micro_batch_size=args.micro_batch,
        forward_only=False,
    )
    optimizer.step()
torch.distributed.destroy_process_group()
