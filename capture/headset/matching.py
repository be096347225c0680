"""Which frames of cameras that run apart belong together. Time is always an argument."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ...scene.observation import Frame

Pictures = tuple[np.ndarray | None, ...]  # one for each camera, with None for any that is absent or has failed

STALE_S = 0.25
PATIENCE_S = 0.02  # how long a live frame waits for the other cameras'


class Matcher:
    """Holds each camera's newest frame."""

    def __init__(self, count: int) -> None:
        self._images: list[np.ndarray | None] = [None] * count
        self._times_s, self._taken_s = [-math.inf] * count, [-math.inf] * count
        self._waiting_since_s = math.inf

    def add(self, camera: int, time_s: float, image: np.ndarray) -> None:
        self._images[camera], self._times_s[camera] = image, time_s
        self._waiting_since_s = min(self._waiting_since_s, time_s)

    def due_s(self) -> float:
        """When to `take`: once every working camera has a new frame, or one has waited long enough."""
        since_s = self._waiting_since_s
        awaited = (now == taken > since_s - STALE_S for now, taken in zip(self._times_s, self._taken_s, strict=True))
        return since_s + PATIENCE_S * any(awaited)

    def take(self, time_s: float) -> Pictures:
        self._taken_s, self._waiting_since_s = self._times_s.copy(), math.inf
        return tuple(
            i if time_s - at_s < STALE_S else None for i, at_s in zip(self._images, self._times_s, strict=True)
        )


def matched(recordings: Sequence[Iterable[Frame | None]], fps: float) -> Iterator[tuple[float, Pictures]]:
    """Frames less than half a period of `fps` apart go together, and a slower camera's last one is held."""

    def tagged(camera: int) -> Iterator[tuple[float, int, np.ndarray]]:
        return ((frame.time_s, camera, frame.image) for frame in recordings[camera] if frame)

    matcher, opened_s = Matcher(len(recordings)), None
    for time_s, camera, image in heapq.merge(*map(tagged, range(len(recordings))), key=lambda each: each[:2]):
        if opened_s is not None and time_s - opened_s >= 0.5 / fps:
            yield opened_s, matcher.take(opened_s)
            opened_s = None
        opened_s = time_s if opened_s is None else opened_s
        matcher.add(camera, time_s, image)
    if opened_s is not None:
        yield opened_s, matcher.take(opened_s)
