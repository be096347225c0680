"""What a window shows of a call: the room, taken afresh for every frame of the display."""

import math
from typing import TYPE_CHECKING

from ..moment import Moment, Presences
from ..options import Options

if TYPE_CHECKING:  # the viewer imports this file, and outside a call should not wait for WebRTC to load
    from .call import Call


class CallFeed:
    def __init__(self, call: "Call", options: Options) -> None:
        self.performance, self.room, self.ended = call, call.room(), False
        self.newest: Moment | None = None
        self._end_s, self._due_s = options.seconds or math.inf, 0.0

    def advance(self, now_s: float) -> list[Moment]:
        """A moment for the outputs, at the call's own rate."""
        call = self.performance
        self.room = room = call.room()
        self.ended = call.ended or room.time_s >= self._end_s
        if self.ended or room.time_s < self._due_s:
            return []
        self._due_s, self.newest = max(self._due_s + 1 / call.fps, room.time_s), call.moment(room)
        return [self.newest]

    def moving(self, now_s: float) -> bool:
        return True

    def presences(self, now_s: float) -> Presences:
        return self.room.presences

    def close(self) -> None:
        """The call is its maker's to close."""
