"""The interface through which a drive, a playback and a call all give their frames to the loop."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

from ...scene.avatar import Avatar
from ...scene.storage.recording import Attendee, Person
from ..ink.page import Page
from ..moment import Moment, Room
from ..options import Options
from ..stats import Stats


class Performance(ABC):
    """The loop calls `enter` and `start`, then `advance` for each frame of the display, then `stop` and `check`."""

    name: str
    live: bool  # whether it sets its own pace
    fps: float
    files: list[Path]  # all that it reads, which no output may overwrite
    # The parts that have controls of their own in the viewer. Their classes build on this one, so it cannot name them.
    drive: Any = None  # the `Drive` that tracks this machine's user
    timeline: Any = None  # the `Playback` that can be paused and wound
    call: Any = None  # the `Call`

    def __init__(self, page: Page) -> None:
        self.page, self.stats = page, Stats()
        self.notices: deque[str] = deque(maxlen=4)  # what the user should be told, until a display shows it
        self.newest: Moment | None = None
        self.finished = False  # it will give no more moments
        self.due_s = math.inf  # by `perf_counter`: when to advance it next, unless it wakes the loop first

    @abstractmethod
    def start(self, options: Options, wake: Callable[[], object]) -> None:
        """Begin to give moments. `wake` may be called from any thread when there is a new one."""

    @abstractmethod
    def advance(self, now_s: float) -> list[Moment]:
        """The moments that have fallen due since the last call, oldest first. It never waits."""

    @abstractmethod
    def room_at(self, now_s: float) -> Room:
        """What a display should show now, which may lie between two moments."""

    @abstractmethod
    def moving(self, now_s: float) -> bool:
        """Whether `room_at` changes over time even with no new moment, so that the display must redraw."""

    def stop(self) -> None:
        self.stats = Stats()  # the next run counts afresh

    def enter(self, recording: bool = False, watched: bool = False) -> None:  # noqa: B027
        """Connect to whoever takes part, and tell them whether this machine is `recording`, and is `watched`."""

    def check(self) -> None:  # noqa: B027
        """Raise the failure that ended it, if any. The loop calls this after it has finished the output files."""

    def shown(self, room: Room, now_s: float) -> None:  # noqa: B027
        """Note that a display had finished `room` by `now_s`."""

    def attend(self, attended: bool) -> None:  # noqa: B027
        """Note whether the user can see the display."""

    def report(self) -> dict[str, Any]:
        """What `--stats` holds besides counts and timings."""
        return {"strokes": len(self.page.strokes)}

    def to_record(self, moment: Moment | None) -> Iterable[tuple[Person | Attendee, bytes]]:
        """The packets that a recording gains with `moment`, or with None, at its end."""
        return moment.packets.items() if moment else ()

    def fullest(self, first: Room) -> Room:
        """The room with everyone who will ever appear, from which a file's picture size is chosen."""
        return first

    @property
    def ink_alone(self) -> bool:
        """Whether it shows ink and no people."""
        return False

    @property
    def avatars(self) -> list[Avatar]:
        return []

    def avatar_of(self, person: Person) -> Avatar | None:
        """The whole avatar, if more than its look is known."""
        return None

    def close(self) -> None:  # noqa: B027
        """Let go of its devices and connections."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
