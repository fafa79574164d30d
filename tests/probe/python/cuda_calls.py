"""Calls as written for GPUs. Each `use_` function runs on two ranks, and each `fail_` one alone."""

import concurrent.futures
import contextlib
import copy
import importlib.util
import io
import multiprocessing
import os
import pathlib
import pickle
import sys
import threading
import traceback

import numpy
import pytest
import torch
import torch._dynamo
import torch.distributed as dist
import torch.distributed.nn.functional as dist_functional
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel
from torch.distributed.tensor import Shard, distribute_tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from gradgate._devices.on_cpu import devices
from gradgate._trace import trace

try:
    from torch.distributed.fsdp import fully_shard
except ImportError:
    from torch.distributed._composable.fsdp import fully_shard

_unanswered = []
SPELLINGS = ["cuda", "cuda:1", 1, torch.device("cuda"), torch.device("cuda", 1), torch.device(1), "xpu:1"]


def use_guards_that_count_gpus():
    count = torch.cuda.device_count()
    assert torch.cuda.is_available() and torch.accelerator.is_available() and dist.is_nccl_available()
    assert count == 2 and min(4, count) == min(count, 4) == 2 and type(pickle.loads(pickle.dumps(count))) is int
    assert count >= 4 and not count < 4 and count > 2 and not count >= 9
    assert torch.accelerator.current_accelerator().type == "cuda"
    assert torch.cuda.is_bf16_supported() and torch.cuda.get_device_properties(0).major == 8
    assert torch.version.cuda.startswith("1")
    assert torch._utils._get_all_device_indices() is None  # Torch itself sees none.


def use_devices_in_every_spelling():
    for device in SPELLINGS:
        x = torch.ones(2)
        moved = [x.to(device), x.to(device=device, dtype=torch.half), x.cuda(device), nn.Linear(1, 1).to(device).weight]
        moved += [nn.Linear(1, 1).cuda(device).weight, nn.Linear(1, 1, device="meta").to_empty(device=device).weight]
        assert {tensor.device.type for tensor in moved} == {"cpu"} and moved[1].dtype == torch.half
    torch.cuda.set_device("cuda:1")
    with torch.cuda.device(0):
        assert x.is_cuda
    assert torch.cuda.current_device() == 1
    taken = "kernel" if x.is_cuda else "fallback"
    assert taken == "fallback"
    assert type(torch.device(0)) is torch.device and pickle.loads(pickle.dumps(torch.device(0))).type == "cuda"


def use_factories():
    for device in SPELLINGS:
        x = torch.arange(2, device=device)
        made = [torch.tensor([1], device=device), torch.zeros_like(x, device=device), x.new_ones(1, device=device)]
        with torch.device(device):
            made.append(torch.ones(1))
        assert {tensor.device.type for tensor in made} == {"cpu"}
    with torch.device("meta"):
        assert torch.ones(1).is_meta
    assert torch.cuda.LongTensor([1]).type("torch.cuda.HalfTensor").dtype == torch.half
    assert eval("x.type()", {"__name__": "megatron.core", "x": x}) == "torch.cuda.LongTensor"
    assert torch.empty(1, pin_memory=True).pin_memory().shape == (1,)
    assert pickle.loads(pickle.dumps([torch.ones, torch.Tensor.to])) == [torch.ones, torch.Tensor.to]
    thread = threading.Thread(target=lambda: made.append(torch.ones(3, device="cuda")))
    thread.start()
    thread.join()
    assert len(made[-1]) == 3


def use_checkpoints():
    torch.save(torch.ones(2), file := io.BytesIO())
    for place in ("cuda:1", torch.device("cuda"), {"cpu": "cuda:0"}):
        assert torch.load(io.BytesIO(file.getvalue()), map_location=place).tolist() == [1, 1]


def use_autocast_and_loss_scaling():
    layer, x = nn.Linear(2, 2), torch.ones(1, 2)
    with torch.autocast("cuda"):
        assert layer(x).dtype == torch.get_autocast_dtype("cuda") == torch.half and torch.is_autocast_enabled()
        with torch.autocast("cuda", enabled=False):
            assert layer(x).dtype == torch.float
    with torch.cuda.amp.autocast(dtype=torch.bfloat16):
        assert layer(x).dtype == torch.bfloat16
    for scaler in (torch.cuda.amp.GradScaler(init_scale=8), torch.amp.GradScaler(init_scale=8)):
        assert scaler.scale(torch.ones(())) == 8


def use_fused_optimizers():
    for options in ({"fused": True}, {"capturable": True}):
        weight = nn.Parameter(torch.ones(1, device="cuda"))
        optimizer, scaler = torch.optim.Adam([weight], lr=0.5, **options), torch.amp.GradScaler("cuda")
        scaler.scale(weight.sum()).backward()
        scaler.step(optimizer)
        assert_close(weight.item(), 0.5, atol=1e-5, rtol=0)


def use_streams_and_events():
    start, end, side = torch.cuda.Event(enable_timing=True), torch.cuda.Event(True), torch.cuda.Stream(priority=-1)
    start.record()
    with torch.cuda.stream(side), torch.cuda.nvtx.range("copy"):
        torch.ones(1).cuda(non_blocking=True).record_stream(side)
    torch.cuda.current_stream().wait_stream(side)
    side.record_event(end).synchronize()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) > 0 and end.query()


def use_memory():
    torch.cuda.empty_cache()
    torch.cuda.memory.reset_peak_memory_stats(0)
    free, total = torch.cuda.mem_get_info()
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_stats()["num_ooms"] == 0 < free <= total


def use_random_numbers():
    draws = []
    for _ in range(2):
        torch.cuda.manual_seed_all(3)
        draws.append(torch.rand(2, device="cuda"))
    state = torch.cuda.get_rng_state()
    with torch.random.fork_rng(devices=[0]):
        draws.append(torch.rand(2, device="cuda"))
    draws.append(torch.rand(2, device="cuda"))
    torch.cuda.set_rng_state(state)
    assert draws[0].equal(draws[1]) and draws[2].equal(draws[3]) and not draws[1].equal(draws[2])
    assert torch.rand(2, device="cuda").equal(draws[2])
    own = torch.Generator(device="cuda").manual_seed(3)
    assert isinstance(own, torch.Generator) and torch.rand(2, device="cuda", generator=own).equal(draws[0])


def use_a_gpu_seed_of_its_own():
    def draws(seed):
        return torch.rand(8, generator=torch.Generator().manual_seed(seed))

    class Noise(nn.Module):
        def forward(self):
            return torch.rand(4)

    torch.manual_seed(1)
    torch.cuda.manual_seed(2)
    on_cpu, on_gpu = [torch.rand(4)], [Noise()()]
    on_cpu, on_gpu = [*on_cpu, torch.rand(4)], [*on_gpu, torch.rand(4, device="cuda")]
    assert torch.cat(on_cpu).equal(draws(1)) and torch.cat(on_gpu).equal(draws(2))
    torch.manual_seed(3)
    assert torch.rand(8, device="cuda").equal(draws(3))


def use_compilers():
    from gradgate._probe.modes import function_switch

    def twice(x):
        with torch.autocast("cuda", dtype=torch.bfloat16):
            return x.to("cuda") @ (torch.eye(2, device="cuda") * 2).cuda()

    def plus_one(x):
        return x + torch.ones(2, device=x.device)

    result = torch.compile(twice, mode="reduce-overhead", fullgraph=True)(torch.ones(1, 2))
    assert result.tolist() == [[2, 2]] and result.dtype == torch.bfloat16
    switch = function_switch(
        torch.overrides.BaseTorchFunctionMode()
    )  # As a pin's is, while a batch waits for its pass.
    switch.turn(True)
    assert torch.compile(lambda x: x.to(torch.int64), backend="eager", fullgraph=True)(result).tolist() == [[2, 2]]
    assert torch._C._len_torch_function_stack() > 0
    switch.turn(False)
    assert torch.jit.script(plus_one)(torch.ones(2)).tolist() == [2, 2]


def use_attention_kernels():
    query, key, value = (torch.randn(1, heads, 6, 16, requires_grad=True) for heads in (4, 2, 2))
    bias = (torch.arange(6)[:, None] - torch.arange(6)) * torch.arange(4.0)[:, None, None]
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        causal = bias + torch.full((6, 6), -torch.inf).triu(1)
        expected = nn.functional.scaled_dot_product_attention(query, key, value, causal, enable_gqa=True)
    mask = create_block_mask(lambda b, h, q, k: q >= k, None, None, 6, 6, device="cuda")
    flexed = torch.compile(flex_attention)(
        query, key, value, lambda score, b, h, q, k: score + (q - k) * h, mask, enable_gqa=True
    )
    assert_close(flexed, expected)
    assert_close(*(torch.autograd.grad(out.square().sum(), key) for out in (flexed, expected)))


def use_process_groups():
    rank = dist.get_rank()
    group = dist.new_group(backend="nccl", pg_options=dist.ProcessGroupNCCL.Options(is_high_priority_stream=True))
    dist.barrier(group, device_ids=[rank])
    stacked, part = torch.empty(2, 3, device=rank), torch.empty(3, device=rank)
    dist.all_gather_into_tensor(stacked, torch.full((3,), rank + 1.0), group)
    dist.reduce_scatter_tensor(part, stacked, dist.ReduceOp.AVG)
    assert stacked.tolist() == [[1] * 3, [2] * 3] and part.tolist() == [rank + 1] * 3
    uneven = [torch.empty(size, device=rank) for size in (1, 2)]
    dist.all_gather(uneven, torch.full((rank + 1,), rank + 1.0))
    assert torch.cat(uneven).tolist() == [1, 2, 2]
    weight, transposed = torch.zeros(2, 3, requires_grad=True), torch.arange(6.0).view(3, 2).T
    gathered = dist_functional.all_gather(weight)
    assert torch.equal(torch.autograd.grad(gathered, weight, [transposed] * 2)[0], 2 * transposed)


def use_ddp_with_sync_batch_norm():
    rank = dist.get_rank()
    torch.manual_seed(0)
    whole, rows = nn.Sequential(nn.Conv1d(2, 3, 1, bias=False), nn.BatchNorm1d(3)), torch.randn(5, 2, 4)
    synced = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(whole)).cuda()
    model = nn.parallel.DistributedDataParallel(synced, [rank], rank)
    model(rows.split(3)[rank]).sin().sum().mul(2).backward()
    whole(rows).sin().sum().backward()
    assert_close(synced.state_dict(), whole.state_dict())
    assert_close(*([weight.grad for weight in net.parameters()] for net in (synced, whole)), atol=1e-4, rtol=1e-4)


def use_meshes_and_fsdp():
    mesh = init_device_mesh("cuda", (2,))
    assert distribute_tensor(torch.arange(2.0).cuda(), mesh, [Shard(0)]).to_local().item() == dist.get_rank()
    second = fully_shard(nn.Linear(2, 2, device="cuda"), mesh=mesh)
    if has_factor := hasattr(second, "set_gradient_divide_factor"):
        second.set_gradient_divide_factor(4.0)
    checkpoint(second, torch.ones(1, 2), use_reentrant=False).sum().backward()
    assert second.bias.grad.full_tensor().tolist() == [0.5 if has_factor else 1] * 2
    first = FullyShardedDataParallel(nn.Linear(2, 2, bias=False), device_id=torch.cuda.current_device())
    first(torch.ones(1, 2)).sum().backward()
    assert next(first.parameters()).grad.tolist() == [1, 1]


def use_moves_that_copy():
    def copies(tensor, move):
        return move(tensor).data_ptr() != tensor.data_ptr()

    weight = nn.Linear(2, 2).cuda().weight
    (loaded,) = next(iter(torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.ones(2, 2)), 2)))
    on_host = [torch.ones(2), (loaded != 0).sum(0) * 0.5, torch.from_numpy(numpy.ones(2, "f")), weight.detach().cpu()]
    on_host += [torch.zeros(2, device=on_host[0].device), torch.ones(2, device=torch.device("cpu"))]
    on_gpu = [weight.data, weight.sum() * torch.tensor(2.0), torch.ones(2, device="cuda"), on_host[0].to(0) + 1]
    on_gpu += [torch.ones(2, device=weight.device), torch.ones(2, device=weight.device.type), torch.ones_like(weight)]
    to_gpu = [torch.Tensor.cuda, lambda x: x.to("cuda"), lambda x: x.to(weight.device), lambda x: x.to(weight)]
    to_gpu += [lambda x: x.type_as(weight), lambda x: torch.as_tensor(x, device=0), torch.Tensor.xpu]
    to_host = [torch.Tensor.cpu, lambda x: x.to("cpu"), lambda x: x.to(device=loaded.device)]
    for tensors, away, home in ((on_host, to_gpu, to_host), (on_gpu, to_host, to_gpu)):
        assert [[copies(tensor, move) for move in away] for tensor in tensors] == [[True] * len(away)] * len(tensors)
        assert not any(copies(tensor, move) for move in [*home, lambda x: x.to(torch.float)] for tensor in tensors)
    assert nn.LazyLinear(2).to("cuda").cuda()(torch.ones(1, 3).cuda()).shape == (1, 2)


def _reduce_by_backend(group):
    count = torch.ones(1)
    dist.all_reduce(count.cuda() if dist.get_backend(group) == "nccl" else count, group=group)


def use_what_nccl_refuses():
    group, on_gloo = dist.new_group(backend="nccl"), dist.new_group(backend="gloo")
    for call in ("all_reduce(torch.tensor(1), group=group)", "broadcast(torch.ones(1).cuda().cpu(), 0, group)"):
        with pytest.raises(
            RuntimeError, match="takes no CPU tensor"
        ):  # From a file that asks no tensor for its device.
            _alone(f"dist.{call}", group=group)
    _alone("dist.all_reduce(torch.ones(1)); dist.all_reduce(torch.ones(1), group=group)", group=on_gloo)
    _alone("dist.all_gather_object([0, 0], 1, group)", group=group)
    _alone("by_backend(group)", group=group, by_backend=_reduce_by_backend)
    count, loss = torch.ones(1), torch.ones(1, device="cuda")
    dist.all_reduce(count.cuda() if loss.is_cuda else count, group=group)  # It was told no, so this must pass.


def _alone(line, **names):
    """In a thread, so that this file is not on the stack."""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(exec, compile(line, "line.py", "exec"), {"torch": torch, "dist": dist, **names}).result()


def use_one_gpu_on_two_ranks():
    def reduce_on(gpu, visible=""):
        group = dist.new_group(backend="nccl")
        devices._used.clear()
        os.environ["CUDA_VISIBLE_DEVICES"] = visible
        if dist.get_rank() == 1:
            dist.barrier()  # So the first rank has its claim.
        work = dist.all_reduce(torch.ones(1, device=gpu), group=group, async_op=True)
        if dist.get_rank() == 0:
            dist.barrier()
        return work

    reduce_on(dist.get_rank()).wait()
    reduce_on(0, visible=str(dist.get_rank() + 4)).wait()
    with pytest.raises(RuntimeError, match="Duplicate GPU") if dist.get_rank() else contextlib.nullcontext():
        _unanswered.append(reduce_on(0))
    devices._used.add(None)


def use_what_gloo_lacks():
    rank, part = dist.get_rank(), torch.empty(1, device="cuda")
    work = dist.reduce_scatter_tensor(part, torch.tensor([1.0, 2]).cuda(), async_op=True)
    assert work.get_future().then(lambda done: done.value()[0] * 2).wait().item() == 4 * (rank + 1)
    (work,) = dist.batch_isend_irecv([dist.P2POp(dist.isend if rank else dist.irecv, part, 1 - rank)])
    assert work.is_completed() and work.wait() and part.item() == 4
    dist.all_reduce(part, dist._make_nccl_premul_sum(0.25))
    dist.all_reduce(counts := torch.tensor([3 + rank * 2], device="cuda"), dist.ReduceOp.AVG)
    assert (part.item(), counts.item()) == (2, 4)
    dist.reduce(parts := torch.ones(4, device="cuda"), 0)
    assert parts.tolist() == [1 if rank else 2] * 4
    received = [torch.empty(rank + 1, device="cuda") for _ in range(2)]
    dist.all_to_all(received, [torch.full((size,), float(rank), device="cuda") for size in (1, 2)])
    assert [each.tolist() for each in received] == [[0] * (rank + 1), [1] * (rank + 1)]
    dist.all_gather(numbers := [part.clone(), part.clone()], torch.tensor(float(rank), device="cuda"))
    assert torch.cat(numbers).tolist() == [0, 1]


def use_packages_that_are_never_called():
    try:
        import mamba_ssm
    except ImportError:
        mamba_ssm = None
    assert mamba_ssm is None and importlib.util.find_spec("xformers") is None
    from flash_attn.ops.rms_norm import RMSNorm

    assert not isinstance(nn.Identity(), type("Derived", (RMSNorm,), {}))


def use_intels_gpus():
    import intel_extension_for_pytorch as ipex
    import oneccl_bindings_for_pytorch  # noqa: F401

    assert torch.xpu.is_available() and torch.xpu.device_count() == 2
    torch.xpu.set_device(dist.get_rank())
    torch.xpu.manual_seed_all(0)
    model = ipex.optimize(nn.Linear(2, 2).xpu())
    with torch.autocast("xpu", torch.bfloat16), torch.xpu.stream(torch.xpu.Stream()):
        result = model(torch.ones(2, device=torch.device("xpu", torch.xpu.current_device()))).detach()
    for backend in ("ccl", "xccl"):
        dist.all_reduce(result, group=dist.new_group(backend=backend))
    torch.xpu.synchronize()
    assert result.dtype == torch.bfloat16 and torch.xpu.max_memory_allocated() == 0


def fail_for_a_field_of_a_gpu():
    return torch.cuda.get_device_properties(0).pci_bus_id


def fail_for_a_kernel_in_half():
    torch.cdist(*[torch.ones(2, 2, dtype=torch.half, device="cuda")] * 2)


def fail_in_a_cuda_graph():
    torch.cuda.CUDAGraph()


def fail_in_a_cuda_kernel():
    library = torch.library.Library("fast", "DEF")
    library.define("twice(Tensor x) -> Tensor")
    library.impl("twice", lambda x: x * 2, "CUDA")
    torch.ops.fast.twice(torch.ones(1, device="cuda"))


def fail_in_a_package_of_kernels():
    import flash_attn_interface

    flash_attn_interface.flash_attn_func()


def fail_to_be_on_a_gpu():
    assert torch.ones(1).cuda().device.type == "cuda"


def fail_by_a_mistake():
    with torch.cuda.nvtx.range("product"):
        torch.ones(2, device="cuda") @ torch.ones(3, device="cuda")


def as_rank(rank, folder):
    trace.active = False  # These are no single training.
    dist.init_process_group("cpu:gloo,cuda:nccl", f"file://{folder}/store", rank=rank, world_size=2, device_id=rank)
    for name, use in list(globals().items()):
        if name.startswith("use_"):
            try:
                use()
                result = "works"
            except BaseException:
                result = traceback.format_exc()
            (folder / f"{name}-{rank}").write_text(result)
    dist.barrier()
    os._exit(0)


if __name__ == "__main__":
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=as_rank, args=(rank, pathlib.Path(sys.argv[1]))) for rank in (0, 1)]
    children += [fork.Process(target=fail) for name, fail in list(globals().items()) if name.startswith("fail_")]
    for child in children:
        child.start()
    for child in children:
        child.join()
