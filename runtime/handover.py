"""Runs capture, tracking and solving on a thread of their own, and interpolates between the frames that it gives."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from time import perf_counter

from .moment import Moment, Presences

LEAD = 4  # how many frames of a file may wait to be drawn
LATE_S = 0.25  # a paced file that falls this far behind goes on from there, and does not race to catch up
STOP_WAIT_S = 5.0
LONGEST_GLIDE_S = 0.1


class Handover:
    """Hands over the moments made since the last `take`.

    A live source never waits, and only its newest moment keeps its picture; the rest are packets for a recording.
    A file waits for the taker, and for the clock if it is `paced`.
    """

    def __init__(
        self, moments: Iterator[Moment], live: bool, paced: bool = False, wake: Callable[[], object] = lambda: None
    ) -> None:
        self._live, self._paced, self._wake = live, paced and not live, wake
        self._changed = threading.Condition()
        self._waiting: list[Moment] = []
        self._closing = self._ended = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._work, args=(moments,), name="capture", daemon=True)
        self._thread.start()

    def take(self) -> list[Moment] | None:
        """The waiting moments, oldest first. After the last of them, the source's error is raised, or None returned."""
        with self._changed:
            if self._ended and not self._waiting:
                error, self._error = self._error, None
                if error:
                    raise error
                return None
            moments, self._waiting = self._waiting, []
            self._changed.notify_all()
            if self._ended:
                self._wake()  # so that the end is taken too
            return moments

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        self._thread.join(STOP_WAIT_S)

    def _work(self, moments: Iterator[Moment]) -> None:
        origin_s = -float("inf")  # the clock's reading at the source's zero
        try:
            for moment in moments:
                with self._changed:
                    if self._paced:
                        if perf_counter() - moment.time_s > origin_s + LATE_S:
                            origin_s = perf_counter() - moment.time_s
                        self._changed.wait_for(lambda: self._closing, origin_s + moment.time_s - perf_counter())
                    self._changed.wait_for(lambda: self._closing or self._live or len(self._waiting) < LEAD)
                    if self._closing:
                        return
                    if self._waiting:
                        self._waiting[-1] = replace(self._waiting[-1], observation=None, image=None)
                    self._waiting.append(moment)
                self._wake()
        except BaseException as error:
            self._error = error
        finally:
            with self._changed:
                self._ended = True
            self._wake()


class Glide:
    """Fills a fast display's frames: moves from what is on screen to the newest moment, over one source frame."""

    def __init__(self) -> None:
        self._start: Presences = {}
        self._end: Presences = {}
        self._since_s = self._length_s = self._source_s = 0.0

    def aim(self, moment: Moment, now_s: float) -> None:
        self._start, self._end, self._since_s = self.at(now_s), moment.presences, now_s
        self._length_s = min(moment.time_s - self._source_s, LONGEST_GLIDE_S)
        self._source_s = moment.time_s

    def moving(self, now_s: float) -> bool:
        return now_s - self._since_s < self._length_s

    def at(self, now_s: float) -> Presences:
        if not self.moving(now_s):
            return self._end
        share = (now_s - self._since_s) / self._length_s
        return {person: self._start.get(person, end).toward(end, share) for person, end in self._end.items()}
