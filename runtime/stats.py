"""Counts and stage timings, as `--stats` writes them."""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import numpy as np

from ..scene.packet import PACKET_BYTES

KEPT_TIMINGS = 20_000  # for each stage, so that memory stays flat


class Stats:
    """Each stage is timed by one thread, and any thread may read."""

    def __init__(self) -> None:
        self.frames = self.tracked_frames = self.drawn_frames = 0
        self._stages_ms: defaultdict[str, deque[float]] = defaultdict(lambda: deque(maxlen=KEPT_TIMINGS))
        self._first_s = self._last_s = 0.0

    def count(self, tracked: bool) -> None:
        self._last_s = perf_counter()
        if not self.frames:
            self._first_s = self._last_s
        self.frames += 1
        self.tracked_frames += tracked

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self._stages_ms[stage].append(1000 * (perf_counter() - start))

    def stages_ms(self, last: int = KEPT_TIMINGS) -> dict[str, dict[str, float]]:
        """The median and 99th percentile of each stage's `last` timings."""
        # Copying a dict or deque holds the interpreter's lock, so another thread cannot change it midway.
        stages = {stage: list(timings)[-last:] for stage, timings in self._stages_ms.copy().items()}
        return {
            stage: dict(zip(("p50", "p99"), np.percentile(timings, (50, 99)).round(3).tolist(), strict=True))
            for stage, timings in stages.items()
            if timings
        }

    def report(self) -> dict[str, Any]:
        return {
            "frames": self.frames,
            "tracked_frames": self.tracked_frames,
            "drawn_frames": self.drawn_frames,
            "elapsed_s": round(self._last_s - self._first_s, 3),
            "packet_bytes": PACKET_BYTES,
            "stages_ms": self.stages_ms(),
        }
