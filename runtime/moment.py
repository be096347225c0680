"""The one frame value: what every performance gives, and every display and output takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np

from ..capture.audio.blocks import Sound
from ..scene.observation import Observation
from ..scene.presence import Presence, unpack
from ..scene.storage.recording import Person
from .easing import at_rest

NOT_RECORDED = "Not recorded"
STILL_SOURCE_SIZE = (640, 640)  # of the source camera, for someone who was not filmed
Presences = Mapping[Person, Presence]


class TrackingStatus(Enum):
    FACE = "face"
    NO_FACE = "no face"
    NO_PICTURE = "no picture"  # a live source is unplugged or stalled


@dataclass(frozen=True, slots=True)
class Seat:
    """One person in a room. All but the first four fields belong to calls."""

    number: int
    name: str
    person: Person | None  # None while a plain figure stands in
    presence: Presence
    note: str = ""  # such as how much of the avatar has come
    quality: int | None = None  # of the link, from 0 to 3
    speaking: bool = False
    muted: bool = False
    recording: bool = False
    recordable: bool = False  # they have been told that this machine records, and have agreed
    # For measuring, by `perf_counter`:
    captured_s: tuple[float, ...] = ()  # when each camera frame was taken that this is the first to show
    voiced_s: float | None = None  # when the sound of this face's instant is heard


@dataclass(frozen=True, slots=True)
class Room:
    """Everyone who is shown at one instant."""

    time_s: float
    others: tuple[Seat, ...]  # from the left
    own: Seat | None = None  # the viewer's seat at a call's table; with none, people are shown side by side
    taken_s: float = 0.0  # by `perf_counter`

    @staticmethod
    def of(presences: Presences, time_s: float = 0.0) -> "Room":
        seats = (Seat(n, who.name, who, now, recordable=True) for n, (who, now) in enumerate(presences.items()))
        return Room(time_s, tuple(seats))

    @property
    def presences(self) -> Presences:
        return {seat.person: seat.presence for seat in self.others if seat.person}

    @property
    def first(self) -> Seat | None:
        """The seat that `--send` sends to other programs: the viewer's own, or else the first shown."""
        return self.own or next(iter(self.others), None)

    def as_recorded(self) -> "Room":
        """The room for a file. Those who may not be recorded keep a seat, but no name, face or motion."""
        seats = (s if s.recordable else Seat(s.number, NOT_RECORDED, None, at_rest(self.time_s)) for s in self.others)
        return replace(self, others=tuple(seats))


@dataclass(frozen=True, slots=True)
class Moment:
    """One frame of a performance."""

    room: Room
    sight: TrackingStatus
    packets: Mapping[Person, bytes] = field(default_factory=dict)  # none in a call, whose room lies between packets
    # For the viewer's inset alone. Neither is ever written anywhere.
    observation: Observation | None = None
    image: np.ndarray | None = None
    beside: np.ndarray | None = None  # a demo's simulated input, which --out shows beside the avatar
    ink: Callable[[float], None] | None = None  # winds recorded ink to a time
    sound: Sound | None = None  # all that may be kept of it, on the same clock

    @staticmethod
    def of(time_s: float, packets: Mapping[Person, bytes], sight: TrackingStatus) -> "Moment":
        """Make a moment by unpacking `packets`, so that it looks just as a recording or a peer will draw it."""
        return Moment(Room.of({person: unpack(each) for person, each in packets.items()}, time_s), sight, packets)

    @property
    def time_s(self) -> float:
        return self.room.time_s

    @property
    def presences(self) -> Presences:
        return self.room.presences
