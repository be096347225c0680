"""Where observations come from: a source and a tracker, or the demo's stored landmarks."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter, sleep

import numpy as np

from ..scene.files import asset
from ..scene.observation import Observation
from .stats import Stats

# What was seen, and the picture that it was seen in. While a live source gives nothing, there is only a time.
Sighting = tuple[float, Observation | None, np.ndarray | None]

STALL_S = 0.25


class Pace:
    """Ties a source's clock to `perf_counter`. In real time a file acts as a camera: its frames wait for nobody."""

    def __init__(self, real_time: bool) -> None:
        self.origin_s, self.pass_start_s, self._real_time = math.inf, 0.0, real_time

    @property
    def pass_began_s(self) -> float:
        return self.origin_s + self.pass_start_s

    def admit(self, time_s: float, live: bool, fps: float) -> bool:
        """Wait until the frame at `time_s` is due. False if the next one is due already."""
        late_s = perf_counter() - time_s - self.origin_s
        if live or not self._real_time:
            self.origin_s = min(self.origin_s, perf_counter() - time_s)
        elif not -math.inf < late_s < STALL_S:
            self.origin_s = perf_counter() - time_s
        elif late_s > 1 / fps:
            return False
        else:
            sleep(min(max(-late_s, 0), 1))
        return True


class TrackedInput:
    def __init__(self, source: str, tracker: str, pace: Pace) -> None:
        from ..capture.sources import open_source  # the demo needs neither
        from ..capture.trackers import open_tracker

        with ExitStack() as opened:
            self._source = opened.enter_context(open_source(source))
            self._tracker = open_tracker(tracker)
            opened.callback(self._tracker.close)
            self.close = opened.pop_all().close
        self.name, self.live, self.fps = self._source.name, self._source.live, self._source.fps
        self._pace = pace
        self.files = [] if self.live else [Path(source)]

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        """One pass, with `start_s` added to its times."""
        frames, time_s, arrived_s = self._source.frames(), start_s, perf_counter()
        while True:
            try:
                with stats.timing("capture"):
                    frame = next(frames)
            except StopIteration:
                return
            if frame is None:
                yield time_s + perf_counter() - arrived_s, None, None
                continue
            time_s, arrived_s = start_s + frame.time_s, perf_counter()
            if not self._pace.admit(time_s, self.live, self.fps):
                continue
            with stats.timing("track"):
                observation = self._tracker.track(replace(frame, time_s=time_s))
            yield time_s, observation, frame.image


class DemoInput:
    name, live = "demo input", False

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
                yield time_s, Observation(time_s, self._size, *seen), None

    def close(self) -> None:
        """It holds nothing open."""
