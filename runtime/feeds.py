"""What a window shows as time passes: a drive's newest moment, or a place on a playback's timeline."""

import math
from collections.abc import Callable

from .driving import Drive
from .easing import Glide
from .handover import Handover
from .moment import Moment, Presences
from .options import Options
from .playback import Playback
from .stats import Stats

LONGEST_STEP_S = 0.5  # a stalled window does not skip ahead by more


class DriveFeed:
    def __init__(self, drive: Drive, options: Options, stats: Stats, wake: Callable[[], object]) -> None:
        self.performance = drive
        self.newest: Moment | None = None
        self.ended = False
        self._glide = Glide()
        moments = drive.moments(options.seconds, stats, loop=not options.single_pass)
        self._handover = Handover(moments, drive.live, paced=True, wake=wake)

    def advance(self, now_s: float) -> list[Moment]:
        """The moments that have come since the last call."""
        moments = self._handover.take()
        self.ended = moments is None
        if moments:
            self.newest = moments[-1]
            self._glide.aim(self.newest, now_s)
        return moments or []

    def moving(self, now_s: float) -> bool:
        return self._glide.moving(now_s)

    def presences(self, now_s: float) -> Presences:
        return self._glide.at(now_s)

    def close(self) -> None:
        self._handover.close()


class Timeline:
    """Plays in real time. It loops, unless the run is a single pass; avatars alone never end by themselves."""

    def __init__(self, playback: Playback, options: Options) -> None:
        self.performance = playback
        self.position_s, self.playing, self.ended = 0.0, True, False
        self.held = False  # while the user holds the slider
        self._loop, self._end_s = not options.single_pass, options.seconds or math.inf
        self._now_s: float | None = None

    def advance(self, now_s: float) -> list[Moment]:
        """The frames that were passed since the last call."""
        step_s = 1e-4 if self._now_s is None else min(now_s - self._now_s, LONGEST_STEP_S)
        self._now_s = now_s
        if self.held or not self.playing:
            return []
        end_s = min(self.performance.duration_s or math.inf, self._end_s)
        start_s, self.position_s = self.position_s, min(self.position_s + step_s, end_s)
        moments = list(self.performance.between(start_s, self.position_s))
        if self.position_s == end_s:
            self.position_s, self.ended = (0.0, False) if self._loop else (end_s, True)
        return moments

    def seek(self, time_s: float) -> None:
        self.position_s = min(max(time_s, 0.0), self.performance.duration_s)

    def step(self, frames: int) -> None:
        self.playing = False
        self.seek(self.position_s + frames / self.performance.fps)

    def moving(self, now_s: float) -> bool:
        return self.playing and self.performance.duration_s > 0

    def presences(self, now_s: float) -> Presences:
        time_s = self.position_s if self.performance.duration_s else 0.0
        self.performance.wind_ink(time_s)
        return self.performance.at(time_s)

    def close(self) -> None:
        """It holds nothing open."""
