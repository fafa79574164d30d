"""Trains with DeepSpeed, goes on from its own checkpoints, and exports the weights in one of three ways."""

import task
import torch
import zero


def main() -> None:
    parser = task.resume_parser(zero.parser())
    parser.add_argument("--export", choices=["checkpoint", "gathered", "state-dict"], default="gathered")
    parser.add_argument("--forget", choices=["nothing", "optimizer"], default="nothing")
    args = parser.parse_args()

    engine = zero.engine_for(task.Model(), args)
    if args.resume:
        engine.load_checkpoint(f"{args.out}/steps", load_optimizer_states=args.forget != "optimizer")
    for micro_batches in task.batches(args, engine.global_rank, engine.world_size)[engine.global_steps :]:
        for tokens in micro_batches:
            engine.backward((task.row_losses(engine(tokens), tokens) / task.labels_in(tokens)).mean())
            engine.step()
        engine.save_checkpoint(f"{args.out}/steps")

    if args.export == "checkpoint":
        engine.save_checkpoint(args.out, tag="final")
    elif args.export == "gathered":
        engine.save_16bit_model(args.out, "final.bin")
    elif engine.global_rank == 0:
        torch.save(engine.module.state_dict(), f"{args.out}/final.bin")
    torch.distributed.destroy_process_group()


if __name__ == "__main__":
    main()
