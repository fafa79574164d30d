"""Trains with DTensor's tensor and sequence parallelism, under FSDP2 when there are ranks to spare."""

import task
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Partial, Replicate, Shard, parallel


def split(model: task.Model, mesh: DeviceMesh, reduce: bool) -> None:
    plan = {
        "norm": parallel.SequenceParallel(),
        "up": parallel.ColwiseParallel(input_layouts=Shard(1)),
        "down": parallel.RowwiseParallel(output_layouts=Shard(1)),
    }
    parallel.parallelize_module(model.blocks[0], mesh, plan)
    # The first block works on a slice of the sequence, and the second on all of it.
    to_slice = parallel.PrepareModuleInput(
        input_layouts=Replicate(), desired_input_layouts=Shard(1), use_local_output=True
    )
    parallel.parallelize_module(model.blocks[0], mesh, to_slice)
    to_whole = parallel.PrepareModuleOutput(output_layouts=Shard(1), desired_output_layouts=Replicate())
    parallel.parallelize_module(model.blocks[0], mesh, to_whole)
    down = parallel.RowwiseParallel(output_layouts=Replicate() if reduce else Partial())
    parallel.parallelize_module(model.blocks[1], mesh, {"up": parallel.ColwiseParallel(), "down": down})


def main() -> None:
    parser = task.parser()
    parser.add_argument("--tensor-parallel", type=int, default=1)
    parser.add_argument("--reduce-output", choices=["on", "off"], default="on")
    args = parser.parse_args()

    dist.init_process_group("gloo")
    replicas = dist.get_world_size() // args.tensor_parallel
    mesh = init_device_mesh("cpu", (replicas, args.tensor_parallel), mesh_dim_names=("data", "tensor"))
    model = task.Model()
    if args.tensor_parallel > 1:
        split(model, mesh["tensor"], args.reduce_output == "on")
    if replicas > 1:
        fully_shard(model, mesh=mesh["data"])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)

    for micro_batches in task.batches(args, mesh["data"].get_local_rank(), replicas):
        for tokens in micro_batches:
            loss = (task.row_losses(model(tokens), tokens) / task.labels_in(tokens)).mean()
            (loss / args.accumulation).backward()
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
