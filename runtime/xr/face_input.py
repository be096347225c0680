"""The source "xr": the expression and gaze that a headset's own trackers give."""

import math
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from ...capture.xr.expressions import merged
from ...capture.xr.reading import Reading
from ...models.face.arkit import gaze_weights
from ...models.face.arkit_map import ArkitMap
from ...models.face.weights import WeightsEncoder
from ...scene.avatar import Avatar
from ...scene.presence import Presence
from ..easing import at_rest
from ..inputs import Pace, Sighting
from ..moment import Sight
from ..stats import Stats


def weights_of(reading: Reading) -> np.ndarray | None:
    """The face's own measure of the gaze is for each eye, so it goes before the one pose for both."""
    parts = [reading.weights]
    if reading.gaze is not None:
        x, y, z = reading.gaze
        parts.append(gaze_weights(math.atan2(x, z), math.atan2(y, math.hypot(x, z))))
    return merged(parts)


class WeightsSolver:
    def __init__(self, avatar: Avatar) -> None:
        self._encoder, self._map = WeightsEncoder(avatar), ArkitMap(avatar)

    def solve(self, weights: np.ndarray, /) -> Presence:
        return replace(at_rest(0), face=self._map.latent(self._encoder.completed(weights)))

    def recalibrate(self) -> None:
        """The headset does its own."""


class XrFaceInput:
    """It keeps its own clock, so that a call and a recording go on while there is no headset."""

    name, live, fps, gives_weights = "headset", True, 60.0, True

    def __init__(self, pace: Pace) -> None:
        self.weights: np.ndarray | None = None  # the frame loop sets them
        self.files: list[Path] = []
        self._pace, self._closing = pace, threading.Event()

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        began_s = due_s = perf_counter()
        while not self._closing.wait(due_s - perf_counter()):
            time_s, weights = start_s + perf_counter() - began_s, self.weights
            self._pace.admit(time_s, self.live, self.fps)
            yield Sighting(time_s, Sight.NO_FACE if weights is None else Sight.FACE, weights)
            due_s = max(due_s + 1 / self.fps, perf_counter())

    def solver(self, avatar: Avatar) -> WeightsSolver:
        return WeightsSolver(avatar)

    def close(self) -> None:
        self._closing.set()
