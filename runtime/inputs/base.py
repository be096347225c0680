"""What a `Drive` reads: an `Input` yields samples, and its solver turns each into a presence."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter, sleep
from typing import Any, Protocol

import numpy as np

from ...models.face.arkit import ArkitMap
from ...scene.avatar import Avatar
from ...scene.face.arkit import folded
from ...scene.observation import Observation
from ...scene.presence import NO_APPEARANCE, Presence
from ..moment import TrackingStatus
from ..stats import Stats

STALL_S = 0.25


@dataclass(frozen=True, slots=True)
class InputSample:
    """One instant of an input. While a live one gives nothing, there is only a time."""

    time_s: float
    sight: TrackingStatus = TrackingStatus.NO_PICTURE
    seen: Any = None  # whatever this input's solvers read
    sees_mouth: bool = True  # while a face is seen without it, the voice moves the lips
    # For the viewer's inset.
    observation: Observation | None = None
    image: np.ndarray | None = None
    beside: np.ndarray | None = None  # a demo's simulated input, which `--out` shows beside the avatar
    notice: str = ""  # what the user should be told

    @staticmethod
    def of(observation: Observation, image: np.ndarray | None = None) -> "InputSample":
        sight = TrackingStatus.NO_FACE if observation.landmarks is None else TrackingStatus.FACE
        return InputSample(observation.time_s, sight, observation, not observation.hidden[2], observation, image)


class PresenceSolver(Protocol):
    """Drives one avatar from one input."""

    def solve(self, seen: Any, /) -> Presence | None:
        """The presence for an `InputSample.seen`. With None the avatar eases to rest."""

    def recalibrate(self) -> None:
        """Forget what was learnt of the driver."""


class Input(ABC):
    name: str
    live: bool
    fps: float
    files: list[Path]  # all that it reads
    sound_file: Path | None = None  # whose sound goes with it
    is_demo = False  # it starts again to fill the time that is asked for
    faceless = False  # it is not expected to find a face
    needs_voice = False  # whoever chooses it asks for the microphone
    gives_weights = False  # its solvers can drive a rigged avatar, with no enrolled face to stand in

    @abstractmethod
    def samples(self, start_s: float, stats: Stats) -> Iterator[InputSample]:
        """Yield one pass of samples, with `start_s` added to their times. Call `SourceClock.admit` for each."""

    @abstractmethod
    def solver(self, avatar: Avatar) -> PresenceSolver: ...

    def close(self) -> None:  # noqa: B027
        """Let go of whatever it holds open."""


class SourceClock:
    """Ties a source's clock to `perf_counter`. In real time a file acts as a camera: its frames wait for nobody."""

    def __init__(self, real_time: bool) -> None:
        self.origin_s, self.pass_start_s, self.real_time = math.inf, 0.0, real_time

    @property
    def pass_began_s(self) -> float:
        return self.origin_s + self.pass_start_s

    def admit(self, time_s: float, live: bool, fps: float) -> bool:
        """Wait until the frame at `time_s` is due. False if the next one is due already."""
        late_s = perf_counter() - time_s - self.origin_s
        if live or not self.real_time:
            self.origin_s = min(self.origin_s, perf_counter() - time_s)
        elif not -math.inf < late_s < STALL_S:
            self.origin_s = perf_counter() - time_s
        elif late_s > 1 / fps:
            return False
        else:
            sleep(min(max(-late_s, 0), 1))
        return True


def solver_for(source: Input, avatar: Avatar) -> PresenceSolver:
    if avatar.worn is None or source.gives_weights:
        return source.solver(avatar)
    return _RigSolver(source, replace(avatar, worn=None))


class _RigSolver:
    def __init__(self, source: Input, enrolled: Avatar) -> None:
        self._solver, self._map = source.solver(enrolled), ArkitMap(enrolled)

    def solve(self, seen: Any, /) -> Presence | None:
        presence = self._solver.solve(seen)
        return presence and replace(presence, face=folded(self._map.weights(presence.face)), appearance=NO_APPEARANCE)

    def recalibrate(self) -> None:
        self._solver.recalibrate()
