"""Where observations come from: a source and a tracker, or the demo's stored landmarks."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from time import perf_counter

import numpy as np

from ..scene.files import asset
from ..scene.observation import Observation
from .stats import Stats

# What was seen, and the picture that it was seen in. While a live source gives nothing, there is only a time.
Sighting = tuple[float, Observation | None, np.ndarray | None]


class TrackedInput:
    def __init__(self, source: str, tracker: str) -> None:
        from ..capture.sources import open_source  # the demo needs neither
        from ..capture.trackers import open_tracker

        with ExitStack() as opened:
            self._source = opened.enter_context(open_source(source))
            self._tracker = open_tracker(tracker)
            opened.callback(self._tracker.close)
            self.close = opened.pop_all().close
        self.name, self.live, self.fps = self._source.name, self._source.live, self._source.fps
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
            with stats.timing("track"):
                observation = self._tracker.track(replace(frame, time_s=time_s))
            yield time_s, observation, frame.image


class DemoInput:
    name, live = "demo input", False

    def __init__(self) -> None:
        self.files = [asset("demo_input.npz")]
        with np.load(self.files[0]) as stored:
            self._times_s = stored["time_s"].astype(float) - float(stored["time_s"][0])
            self._landmarks = stored["landmarks"].astype(np.float32)
            self._size = int(stored["size"][0]), int(stored["size"][1])
        self.fps = round((len(self._times_s) - 1) / float(self._times_s[-1]), 3)

    def sightings(self, start_s: float, stats: Stats) -> Iterator[Sighting]:
        for time_s, landmarks in zip((start_s + self._times_s).tolist(), self._landmarks, strict=True):
            yield time_s, Observation(time_s, self._size, landmarks), None

    def close(self) -> None:
        """It holds nothing open."""
