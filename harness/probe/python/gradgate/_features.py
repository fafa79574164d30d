"""Everything that listens to a training. They hear each event in this order, so steering comes before watching."""

from __future__ import annotations

from gradgate._probe.buffers import Buffers
from gradgate._probe.checkpoints import Checkpoints
from gradgate._probe.draws import Draws
from gradgate._probe.events import Listener
from gradgate._probe.hand_clips import HandClips
from gradgate._probe.loaders import Epochs
from gradgate._probe.noise import Noise
from gradgate._probe.optimizer_state import OptimizerState
from gradgate._probe.precision import Precision
from gradgate._probe.samplers import Samplers
from gradgate._probe.samples import Samples
from gradgate._steering.full_precision import FullPrecision
from gradgate._steering.lock_step import LockStep, Outputs
from gradgate._steering.neutralize import Neutralize
from gradgate._steering.nudge import Nudge
from gradgate._steering.pins.noise import PinNoise
from gradgate._steering.pins.rollouts import PinRollouts
from gradgate._steering.pins.rows import PinRows
from gradgate._steering.pins.weights import PinWeights
from gradgate._steering.placing import PlaceWeights
from gradgate._steering.rendezvous import OwnPort
from gradgate._steering.shake import Shake
from gradgate._steering.study import Study

FEATURES: tuple[type[Listener], ...] = (
    OwnPort,
    PlaceWeights,
    PinWeights,
    Nudge,
    Shake,
    FullPrecision,
    PinRollouts,
    PinRows,
    PinNoise,
    Neutralize,
    Noise,
    Draws,
    Epochs,
    Samplers,
    Precision,
    Samples,
    HandClips,
    Buffers,
    OptimizerState,
    Checkpoints,
    Study,
    Outputs,
    LockStep,  # Last, so that the others see each step's own weights.
)
