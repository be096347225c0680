"""What a `Drive` reads: a source and its trackers, the demo's stored landmarks, or any other `Input`."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter, sleep
from typing import Any, Protocol

import numpy as np

from ..scene.avatar import Avatar
from ..scene.files import asset
from ..scene.observation import Observation
from ..scene.presence import Presence
from .links.arguments import SOURCES, Endpoint
from .moment import Sight
from .motion.webcam import WebcamSolver
from .stats import Stats

STALL_S = 0.25
SOUND_SUFFIXES = (".wav", ".mp3", ".flac", ".ogg", ".opus", ".m4a", ".aac", ".aif", ".aiff")


@dataclass(frozen=True, slots=True)
class Sighting:
    """One instant of an input. While a live one gives nothing, there is only a time."""

    time_s: float
    sight: Sight = Sight.NO_PICTURE
    seen: Any = None  # whatever this input's solvers read
    # For the viewer's inset.
    observation: Observation | None = None
    image: np.ndarray | None = None
    beside: np.ndarray | None = None  # a demo's simulated input, which `--out` shows beside the avatar
    notice: str = ""  # what the user should be told

    @staticmethod
    def of(observation: Observation, image: np.ndarray | None = None) -> "Sighting":
        sight = Sight.NO_FACE if observation.landmarks is None else Sight.FACE
        return Sighting(observation.time_s, sight, observation, observation, image)


class Solver(Protocol):
    """Drives one avatar from one input."""

    def solve(self, seen: Any, /) -> Presence | None:
        """The presence for a sighting's `seen`. With None the avatar eases to rest."""

    def recalibrate(self) -> None:
        """Forget what was learnt of the driver."""


class Input(Protocol):
    """One that also has a true `is_demo` starts again to fill the time that is asked for.

    While one has a false `sees_mouth`, the voice moves the lips. One that is `faceless` is not expected to find a face.
    One that is `sounding` takes its sound from its first file.
    """

    name: str
    live: bool
    fps: float
    files: list[Path]  # all that it reads

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        """One pass, with `start_s` added to its times. Each goes through `Pace.admit` first."""

    def solver(self, avatar: Avatar) -> Solver: ...

    def close(self) -> None: ...


class Pace:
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


class TrackedInput:
    def __init__(self, source: str, tracker: str, body: bool, pace: Pace) -> None:
        from ..capture.person_tracker import PersonTracker  # the demo needs none of these
        from ..capture.sources import open_source
        from ..capture.trackers import open_tracker

        with ExitStack() as opened:
            self._source = opened.enter_context(open_source(source))
            self._tracker = open_tracker(tracker)
            opened.callback(lambda: self._tracker.close())
            if body:
                self._tracker = PersonTracker(self._tracker, live=self._source.live or pace.real_time)
            self.close = opened.pop_all().close
        self.name, self.live, self.fps = self._source.name, self._source.live, self._source.fps
        self._pace = pace
        self.files = [] if self.live else [Path(source)]
        self.sounding = not self.live

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        frames, time_s, arrived_s = self._source.frames(), start_s, perf_counter()
        while True:
            try:
                with stats.timing("capture"):
                    frame = next(frames)
            except StopIteration:
                return
            if frame is None:
                yield Sighting(time_s + perf_counter() - arrived_s)
                continue
            time_s, arrived_s = start_s + frame.time_s, perf_counter()
            if not self._pace.admit(time_s, self.live, self.fps):
                continue
            with stats.timing("track"):
                observation = self._tracker.track(replace(frame, time_s=time_s))
            yield Sighting.of(observation, frame.image)

    def solver(self, avatar: Avatar) -> Solver:
        return WebcamSolver(avatar)


class DemoInput:
    name, live, is_demo = "demo input", False, True

    def __init__(self, pace: Pace) -> None:
        self._pace, self.files = pace, [asset("demo_input.npz")]
        with np.load(self.files[0]) as stored:
            self._times_s = stored["time_s"].astype(float) - float(stored["time_s"][0])
            self._landmarks = stored["landmarks"].astype(np.float32)
            self._eyes = stored["eyes"]
            self._size = int(stored["size"][0]), int(stored["size"][1])
        self.fps = round((len(self._times_s) - 1) / float(self._times_s[-1]), 3)

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        for time_s, *seen in zip((start_s + self._times_s).tolist(), self._landmarks, self._eyes, strict=True):
            if self._pace.admit(time_s, self.live, self.fps):
                yield Sighting.of(Observation(time_s, self._size, *seen))

    def solver(self, avatar: Avatar) -> Solver:
        return WebcamSolver(avatar)

    def close(self) -> None:
        """It holds nothing open."""


def open_input(source: str | Path | None, tracker: str, body: bool, pace: Pace, vmc_model: Path | None = None) -> Input:
    """The input that the user's `source` names."""
    if source is None or source == "demo":
        return DemoInput(pace)
    if source == "xr":
        from .xr.face_input import XrFaceInput

        return XrFaceInput(pace)
    suffix = "" if "://" in str(source) else Path(source).suffix.lower()
    if source == "none" or suffix in SOUND_SUFFIXES:
        from .sound.faceless import NoInput, SoundInput

        return SoundInput(Path(source), pace) if suffix else NoInput(pace)
    if (endpoint := Endpoint.named(source, SOURCES) if isinstance(source, str) else None) or suffix == ".csv":
        from .links.inputs import LinkInput, TakeInput

        return LinkInput(endpoint, pace, vmc_model) if endpoint else TakeInput(Path(source), pace)
    return TrackedInput(str(source), tracker, body, pace)
