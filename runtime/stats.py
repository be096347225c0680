"""Counts and stage timings, as `--stats` writes them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

import numpy as np

from ..scene.presence import FACE_PACKET_BYTES

KEPT_TIMINGS = 20_000  # for each stage, so that memory stays flat


class Timings:
    def __init__(self) -> None:
        self._kept_ms, self._count = np.zeros(KEPT_TIMINGS, np.float32), 0

    def add(self, seconds: float) -> None:
        self._kept_ms[self._count % KEPT_TIMINGS] = 1000 * seconds
        self._count += 1

    def percentiles_ms(self, last: int = KEPT_TIMINGS) -> dict[str, float]:
        """The median and 99th percentile of the `last` timings, or nothing if there are none."""
        count = self._count
        kept = self._kept_ms.take(np.arange(max(count - last, 0), count), mode="wrap").astype(float)
        return dict(zip(("p50", "p99"), np.percentile(kept, (50, 99)).round(3).tolist(), strict=True)) if count else {}


class Stats:
    """A run's frame counts and stage timings. Each stage is timed by one thread, and any thread may read."""

    def __init__(self) -> None:
        self.frames = self.tracked_frames = self.drawn_frames = self.redrawn_cards = 0
        self.packet_bytes = FACE_PACKET_BYTES  # the largest so far
        self._stages: defaultdict[str, Timings] = defaultdict(Timings)
        self._first_s = self._last_s = 0.0

    def count(self, tracked: bool, packets: Iterable[bytes] = ()) -> None:
        self.packet_bytes = max([self.packet_bytes, *map(len, packets)])
        self._last_s = perf_counter()
        if not self.frames:
            self._first_s = self._last_s
        self.frames += 1
        self.tracked_frames += tracked

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = perf_counter()
        yield
        self.add(stage, perf_counter() - start)

    def add(self, stage: str, seconds: float) -> None:
        self._stages[stage].add(seconds)

    def stages_ms(self, last: int = KEPT_TIMINGS) -> dict[str, dict[str, float]]:
        """The median and 99th percentile of each stage's `last` timings."""
        return {stage: found for stage, each in self._stages.copy().items() if (found := each.percentiles_ms(last))}

    def restart(self) -> None:
        """Forget the timings so far. Counts go on."""
        self._stages.clear()

    def report(self) -> dict[str, Any]:
        return {
            "frames": self.frames,
            "tracked_frames": self.tracked_frames,
            "drawn_frames": self.drawn_frames,
            "elapsed_s": round(self._last_s - self._first_s, 3),
            "packet_bytes": self.packet_bytes,
            "stages_ms": self.stages_ms(),
        }
