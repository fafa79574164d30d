"""Seeds Python's and NumPy's generators for a while, and then gives the script its own states back."""

from __future__ import annotations

from gradgate._probe import generators


class HostSeed:
    def __init__(self) -> None:
        self._own: generators.HostStates | None = None
        self._seeded: list[int] = []

    def hold(self, seed: int) -> None:
        if self._own is None:
            self._own = generators.host_states()
            generators.set_aside.append(generators.host_digests())
        generators.seed_host(seed)
        self._seeded = generators.host_digests()

    def release(self) -> list[int]:
        """Returns the digests of the states if something was drawn meanwhile."""
        if self._own is None:
            return []
        digests = generators.host_digests()
        generators.restore_host(self._own)
        generators.set_aside.pop()
        self._own = None
        return digests if generators.have_moved(self._seeded, digests) else []
