"""Whether the loop draws random numbers between a batch's source and the model."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode

from gradgate._probe import generators
from gradgate._probe.hooks import guarded, is_probing
from gradgate._probe.modes import function_switch
from gradgate._probe.sketch import checksum
from gradgate._probe.training import training
from gradgate._settings import settings
from gradgate._steering.pins.host_seed import HostSeed
from gradgate._steering.pins.row_draws import RowDraws


class LoopDraws(TorchFunctionMode):
    """The global generators show it by their states. A `torch.Generator` of the script's shows as an argument."""

    def __init__(self, next_rows: Callable[[], list[str]]) -> None:
        self.were_seen = False
        self.by_row = RowDraws(next_rows)
        self._since: list[int] | None = None
        self._host = HostSeed()
        self._switch = function_switch(self)

    def look(self, *, seeded: bool = False) -> None:
        """Seeded, a number that is drawn once for a batch, such as mixup's weight, is the same in every layout."""
        if seeded:
            self._host.hold(training.done + 1)
            self.by_row.switch.turn(True)
        self._since = generators.digests()
        self._switch.turn(seeded and training.done < settings().first_step)

    def pause(self) -> None:
        self.by_row.switch.turn(False)
        self.take_stock()

    def take_stock(self) -> None:
        """Draws by row go on, as a diffusion's noise may follow the call of a frozen encoder."""
        self._switch.turn(False)
        if self._since is not None:
            self.were_seen |= generators.have_moved(self._since, generators.digests())
        self._since = None
        self._host.release()

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        generator = kwargs.get("generator") if kwargs and not is_probing() else None
        if generator is None:
            return func(*args, **kwargs or {})
        self.were_seen, state = True, generator.get_state()
        result = func(*args, **kwargs or {})
        # Noise for each of this rank's own rows, and not a draw that all ranks are meant to share.
        if isinstance(result, Tensor) and result.dim() > 1 and len(result) == settings().micro_batch:
            guarded(lambda: generators.note_first_draw(checksum(state)))
        return result
