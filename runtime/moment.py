"""The one frame value, which every performance gives and every display takes, and easing a presence to rest."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np

from ..capture.audio.blocks import Sound
from ..scene.character import Character
from ..scene.mesh import smoothstep
from ..scene.observation import Observation
from ..scene.pose import RigidPose, facing
from ..scene.presence import LATENT_SIZE, Presence, unpack
from ..scene.storage.recording import Person

HOLD_S = 0.15  # a frame or two without a face should not show
EASE_S = 0.7
RESUME_SHARES = (0.5, 0.85)  # the third frame back is the tracked one itself
USUAL_PLACE_M = np.array([0.0, 0.0, -0.7])
NOT_RECORDED = "Not recorded"
STILL_SOURCE_SIZE = (640, 640)  # of the source camera, for someone who was not filmed
Presences = Mapping[Person, Presence]


def usual_place(eyes: np.ndarray) -> RigidPose:
    """The head pose at `eyes`, (..., 3), that is upright and faces the source camera."""
    return RigidPose(facing(-eyes), eyes)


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
    camera_off: bool = False
    hand_raised: bool = False
    reaction: str = ""
    presenting: bool = False
    # For measuring, by `perf_counter`:
    captured_s: tuple[float, ...] = ()  # when each camera frame was taken that this is the first to show
    voiced_s: float | None = None  # when the sound of this face's instant is heard


@dataclass(frozen=True, slots=True)
class Exhibit:
    """A model that stands among the people of a call."""

    character: Character
    pose: RigidPose
    recordable: bool


@dataclass(frozen=True, slots=True)
class Room:
    """Everyone who is shown at one instant."""

    time_s: float
    others: tuple[Seat, ...]  # from the left
    own: Seat | None = None  # the viewer's seat at a call's table; with none, people are shown side by side
    taken_s: float = 0.0  # by `perf_counter`
    note: str = ""  # why a call stands still, such as that the host is out of reach
    exhibit: Exhibit | None = None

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

    @property
    def recordable(self) -> bool:
        """Whether a file may show it just as it is."""
        return all(each.recordable for each in (*self.others, self.exhibit) if each)

    def as_recorded(self) -> "Room":
        """The room for a file. Those who may not be recorded keep a seat, but no name, face or motion."""
        seats = (s if s.recordable else Seat(s.number, NOT_RECORDED, None, at_rest(self.time_s)) for s in self.others)
        return replace(
            self, others=tuple(seats), exhibit=self.exhibit if self.exhibit and self.exhibit.recordable else None
        )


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
