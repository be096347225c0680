"""Motion between and beyond tracked frames. Time is always an argument."""

from dataclasses import replace

import numpy as np

from ..scene.mesh import smoothstep
from ..scene.presence import LATENT_SIZE, Presence
from .framing import usual_place
from .moment import Moment, Presences

HOLD_S = 0.15  # a frame or two without a face should not show
EASE_S = 0.7
RESUME_SHARES = (0.5, 0.85)  # the third frame back is the tracked one itself
USUAL_PLACE_M = np.array([0.0, 0.0, -0.7])
LONGEST_GLIDE_S = 0.1


def at_rest(time_s: float, position: np.ndarray = USUAL_PLACE_M) -> Presence:
    """A resting face at `position`, turned to the source camera."""
    return Presence(time_s, np.zeros(LATENT_SIZE, np.float32), usual_place(position))


class RestEasing:
    """Passes a tracked presence through; while there is none, eases from the last one to rest."""

    def __init__(self) -> None:
        self._last: Presence | None = None  # as shown at the last tracked frame
        self._shown: Presence | None = None
        self._resume: list[float] = []

    def step(self, time_s: float, tracked: Presence | None) -> Presence:
        if tracked is not None:
            resuming = self._shown.toward(tracked, self._resume.pop(0)) if self._shown and self._resume else tracked
            self._shown = self._last = replace(resuming, time_s=time_s)
            return self._shown
        if self._last is None:
            return at_rest(time_s)
        share = float(smoothstep(HOLD_S, HOLD_S + EASE_S, time_s - self._last.time_s))
        if share > 0:
            self._resume = list(RESUME_SHARES)
        self._shown = replace(self._last.toward(at_rest(time_s, self._last.head.position), share), time_s=time_s)
        return self._shown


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
