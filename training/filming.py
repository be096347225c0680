"""Watches a source on a thread of its own, so that avatars can be built meanwhile."""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from time import perf_counter

import numpy as np

from ..capture.sources import Source
from ..scene.errors import VisavisError
from ..scene.guidance import Guidance
from .coach import Coach
from .held_out import Candidates
from .keyframe import Keyframe
from .keyframes import Collector, watched

_POLL_S = 0.25  # on Windows, Ctrl-C cannot end a wait
_SWITCH_S = 0.0003  # tracking gives up the interpreter dozens of times a frame, and would wait 5 ms for it each time


class Filming:
    """A live source is filmed until the prompts are over, and a file to its end. It is closed then."""

    def __init__(
        self,
        source: Source,
        neutral: np.ndarray,
        most: int,
        seconds: float | None,
        progress: Callable[[float], None],
        on_guidance: Callable[[Guidance], object],
    ) -> None:
        self.collector, self.coach, self.candidates = Collector(neutral, most), Coach(source.live), Candidates()
        self._source, self._collecting, self._stopping = source, threading.Lock(), False
        self._thread, self._usual_switch_s = ThreadPoolExecutor(1, "filming"), sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_S)
        self._began_s, self._job = perf_counter(), self._thread.submit(self._watch, seconds, progress, on_guidance)

    @property
    def over(self) -> bool:
        return self._job.done()

    def wait(self, until_s: float = np.inf) -> None:
        """Until it is over, or `until_s` from its start. If it has failed, this raises the cause."""
        while not self.over and (left_s := self._began_s + until_s - perf_counter()) > 0:
            wait([self._job], min(left_s, _POLL_S))
        if self.over:
            self._job.result()

    def so_far(self, most: int) -> list[Keyframe]:
        """The most varied frames yet; none while there are too few."""
        with self._collecting, suppress(VisavisError):
            return self.collector.chosen(self._source.name, most).keyframes
        return []

    def close(self) -> None:
        self._stopping = True
        sys.setswitchinterval(self._usual_switch_s)
        if self._source.live:  # it may be giving no frames
            self._source.close()
        self._thread.shutdown()

    def _watch(
        self, seconds: float | None, progress: Callable[[float], None], on_guidance: Callable[[Guidance], object]
    ) -> None:
        live, guidance = self._source.live, None

        def report(share: float) -> None:
            progress(max(share, self.coach.share) if live else share)

        with self._source:
            for frame in watched(self._source, seconds, report):
                with self._collecting:
                    sight = self.collector.add(frame)
                self.candidates.add(sight.keyframe if sight else None)
                on_guidance(guidance := self.coach.watch(frame.time_s, sight))
                if self._stopping or (live and not guidance.prompt):
                    return
        if guidance and guidance.prompt:  # it was cut short, and the user would go on following that prompt
            on_guidance(replace(guidance, prompt="", aim=""))
