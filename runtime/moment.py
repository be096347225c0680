"""What every source of motion yields, and every output takes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..scene.avatar import Avatar
from ..scene.observation import Observation
from ..scene.packet import unpack
from ..scene.presence import Presence
from ..scene.recording import Attendee, Person
from .stats import Stats

if TYPE_CHECKING:
    from .ink.page import Page
    from .room import Room
    from .sound.tracks import Sound

Presences = Mapping[Person, Presence]


class Sight(Enum):
    FACE = "face"
    NO_FACE = "no face"
    NO_PICTURE = "no picture"  # a live source is unplugged or stalled


@dataclass(frozen=True, slots=True)
class Moment:
    """Everyone's packet for one source frame."""

    time_s: float
    packets: Mapping[Person, bytes]
    sight: Sight
    # For the viewer's inset alone. Neither is ever written anywhere.
    observation: Observation | None = None
    image: np.ndarray | None = None
    room: "Room | None" = None  # in a call
    ink: Callable[[float], None] | None = None  # winds recorded ink to a time, on the thread that draws it
    beside: np.ndarray | None = None  # a demo's simulated input, which --out shows beside the avatar
    sound: "Sound | None" = None  # all that may be kept of it, on the same clock

    @property
    def presences(self) -> Presences:
        return {person: unpack(packet) for person, packet in self.packets.items()}

    @property
    def recorded(self) -> "Presences | Room":
        """What a file may show of it."""
        return self.room.as_recorded() if self.room else self.presences


class Performance(ABC):
    """Something that moves avatars: a `Drive`, a `Playback` or a `Call`."""

    name: str
    live: bool  # whether it sets its own pace
    fps: float
    files: list[Path]  # all that it reads, which no output may overwrite
    page: "Page"  # its ink
    is_call = False

    @property
    def ink_alone(self) -> bool:
        """Whether it shows ink and no people."""
        return False

    @abstractmethod
    def moments(self, seconds: float | None = None, stats: Stats | None = None) -> Iterator[Moment]:
        """Every moment in order, up to `seconds` by the source's own clock."""

    def to_record(self, moment: Moment | None) -> Iterable[tuple[Person | Attendee, bytes]]:
        """The packets that a recording gains with `moment`, or with None, at its end."""
        return moment.packets.items() if moment else ()

    def largest(self, moment: Moment) -> "Presences | Room":
        """The scene that a picture must have room for, given the first moment."""
        return moment.recorded

    @abstractmethod
    def avatar_of(self, person: Person) -> Avatar | None:
        """The whole avatar, if more than its look is known."""
