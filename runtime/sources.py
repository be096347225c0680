"""The input that each `--source` names, and the two that are a webcam: a real one, and the demo's stored one."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from ..scene.avatar import Avatar
from ..scene.files import asset
from ..scene.observation import Observation
from .inputs import Input, Pace, Sighting, Solver
from .links.arguments import SOURCES, Endpoint
from .motion.webcam import WebcamSolver
from .stats import Stats

SOUND_SUFFIXES = (".wav", ".mp3", ".flac", ".ogg", ".opus", ".m4a", ".aac", ".aif", ".aiff")


class TrackedInput(Input):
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
            self._opened = opened.pop_all()
        self.name, self.live, self.fps = self._source.name, self._source.live, self._source.fps
        self._pace = pace
        self.files = [] if self.live else [Path(source)]
        self.sound_file = None if self.live else Path(source)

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

    def close(self) -> None:
        self._opened.close()


class DemoInput(Input):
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
