"""Trains with DeepSpeed, at any ZeRO stage."""

import task
import zero

if __name__ == "__main__":
    zero.train(task.Model(), lambda logits: logits, zero.parser().parse_args())
