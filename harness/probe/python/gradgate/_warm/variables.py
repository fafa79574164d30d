"""What a fork server shares with the processes that are forked from it."""

from __future__ import annotations

from collections.abc import Sequence

# The command and folder of the nearest warm ancestor. A spawned child imports that program again.
PARENT = "GRADGATE_WARM_PARENT"

# They differ between ranks or runs, and a server is given none of them.
_OF_A_RUN = ("GRADGATE_", "MASTER_", "TORCHELASTIC_", "ROLE_", "GROUP_", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_OF_A_RANK = {"RANK", "WORLD_SIZE", "NODE_RANK", "NCCL_HOSTID"}
_OF_A_SERVER = {"GRADGATE_DEVICE", "GRADGATE_READS", "GRADGATE_REVISION"}
# Launchers and shells set these by the cell. Only Python reads them, and it can be seen to.
_OF_A_CELL = ("ACCELERATE_", "FSDP_", "PL_", "FORK_LAUNCHED", "SHLVL", "OLDPWD")


def is_per_run(name: str) -> bool:
    return name in _OF_A_RANK or (name.startswith(_OF_A_RUN) and name not in _OF_A_SERVER)


def may_differ(name: str) -> bool:
    """Whether processes that disagree on it can still come from one server."""
    return is_per_run(name) or name.startswith(_OF_A_CELL) or name == "_"


def is_spawned(words: Sequence[str]) -> bool:
    """Whether `multiprocessing` has started Python with these. Its options only repeat the parent's."""
    return len(words) > 2 and words[-3] == "-c" and words[-1] == "--multiprocessing-fork"
