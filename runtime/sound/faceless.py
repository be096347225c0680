"""The sources that have no picture: "none", and a sound file. The avatar rests, and the voice moves its lips."""

import threading
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

from ...capture.sound import BLOCK_S, new_resampler, read_blocks
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError
from ..inputs import Input, Pace, Sighting
from ..links.solver import WeightsSolver
from ..moment import Sight
from ..stats import Stats


class _Faceless(Input):
    fps, faceless, gives_weights = 30.0, True, True

    def solver(self, avatar: Avatar) -> WeightsSolver:
        return WeightsSolver(avatar)


class NoInput(_Faceless):
    name, live, needs_voice = "no camera", True, True

    def __init__(self, pace: Pace) -> None:
        self.files: list[Path] = []
        self._pace, self._closing = pace, threading.Event()

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        began_s = due_s = perf_counter()
        while not self._closing.wait(due_s - perf_counter()):
            self._pace.admit(time_s := start_s + perf_counter() - began_s, self.live, self.fps)
            yield self.sighting(time_s)
            due_s = max(due_s + 1 / self.fps, perf_counter())

    def sighting(self, time_s: float) -> Sighting:
        return Sighting(time_s, Sight.NO_FACE)

    def close(self) -> None:
        self._closing.set()


class SoundInput(_Faceless):
    live = False

    def __init__(self, path: Path, pace: Pace) -> None:
        self.name, self.files, self.sound_file, self._pace = str(path), [path], path, pace
        self._resampler = new_resampler()
        if next(read_blocks(path, new_resampler()), None) is None:
            raise VisavisError(f"{path}: {'holds no sound that can be read' if path.exists() else 'no such file'}")

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        frame = 0
        for number, _ in enumerate(read_blocks(self.files[0], self._resampler), 1):
            if frame / self.fps < number * BLOCK_S:
                if self._pace.admit(time_s := start_s + frame / self.fps, self.live, self.fps):
                    yield Sighting(time_s, Sight.NO_FACE)
                frame += 1
