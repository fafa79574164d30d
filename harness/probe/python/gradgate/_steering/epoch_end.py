"""Lets a training reach the end of its epoch after the gated steps, by ending its loader there.

The script then evaluates, saves and starts its next epoch as it would have much later. Nothing more is trained.
"""

from __future__ import annotations

import threading

from gradgate import _session, _starts
from gradgate._probe.events import Listener, Source
from gradgate._probe.loaders import Epochs
from gradgate._probe.training import training
from gradgate._settings import settings
from gradgate._trace import trace

_MOST_SECONDS = 20
# An evaluation is run whole if its rows times the model's weights are within this, or its rows within the least.
_MOST_WORK = 1 << 30
_LEAST_ROWS, _MOST_ROWS = 64, 2048
_BATCHES_OF_A_CUT_EVALUATION = 2


class EpochEnd(Listener):
    @staticmethod
    def is_wanted() -> bool:
        return bool(settings().census and settings().steps and not settings().last_step)

    def ends(self, source: Source) -> bool:
        epochs = training.feature(Epochs)
        if epochs is None or epochs.first is None or threading.current_thread() is not _session.session.thread:
            return False
        if _session.session.is_in_overtime:
            return source is epochs.first or (not epochs.is_training(source) and self._cuts_evaluation(source))
        if source is not epochs.first or source.fetched == source.batches or not training.is_done:
            return False
        # A rank that gets its rows from another would wait for them, while that one evaluates.
        others = set(range(trace.world_size)) - {trace.rank}
        if training.last_step < 2 or not _starts.all_know(trace.folder, trace.start, others, "epoch_ended"):
            return False
        _session.begin_overtime(_MOST_SECONDS)
        return True

    @staticmethod
    def _cuts_evaluation(source: Source) -> bool:
        if source.fetched != _BATCHES_OF_A_CUT_EVALUATION or source.fetched == source.batches:
            return False
        weights = sum(piece.data.numel() for weight in training.inventory.weights.values() for piece in weight.values())
        if source.size is not None and source.size <= min(max(_MOST_WORK // max(weights, 1), _LEAST_ROWS), _MOST_ROWS):
            return False
        trace.fact("evaluation_cut", True)
        return True

    def end(self) -> None:
        session = _session.session
        if session.is_in_overtime:
            trace.fact("overtime_trouble", session.overtime_trouble or None)
            trace.fact("epoch_ended", not session.overtime_trouble)
