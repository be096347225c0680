"""A call at one instant, as it is drawn."""

from dataclasses import dataclass, replace

from ..scene.presence import Presence
from ..scene.recording import Person
from .easing import at_rest
from .framing import ROOM_SIZE, default_size
from .moment import Presences
from .options import Size, View

NOT_RECORDED = "Not recorded"
BOARD_SIZE, BESIDE_BOARD_PX, BOARD_SHARE = (960, 640), 1280, 0.62


@dataclass(frozen=True, slots=True)
class Seat:
    number: int
    name: str
    person: Person | None  # None while a plain figure stands in
    presence: Presence
    note: str = ""  # such as how much of the avatar has come
    quality: int | None = None  # of the link, from 0 to 3
    speaking: bool = False
    muted: bool = False
    recording: bool = False
    recordable: bool = False  # they have been told that this machine records, and have not stayed out
    # For measuring, by `perf_counter`:
    captured_s: tuple[float, ...] = ()  # when each camera frame was taken that this is the first to show
    voiced_s: float | None = None  # when the sound of this face's instant is heard


@dataclass(frozen=True, slots=True)
class Room:
    time_s: float
    others: tuple[Seat, ...]  # from the left, round the table
    own: Seat
    taken_s: float = 0.0  # by `perf_counter`

    @property
    def presences(self) -> Presences:
        return {seat.person: seat.presence for seat in self.others if seat.person}

    def as_recorded(self) -> "Room":
        """Those who may not be recorded keep a seat, but no name, face or motion."""
        rest = at_rest(self.time_s)
        others = (seat if seat.recordable else Seat(seat.number, NOT_RECORDED, None, rest) for seat in self.others)
        return replace(self, others=tuple(others))


def picture_size(scene: Presences | Room, view: View, board: bool = False) -> Size:
    """The picture's size when none is asked for."""
    if board and not scene:
        return BOARD_SIZE
    size = ROOM_SIZE if isinstance(scene, Room) else default_size([person.source_size for person in scene], view)
    return (max(size[0], BESIDE_BOARD_PX), size[1]) if board else size


def split(scene: Presences | Room, width: int, board: bool) -> tuple[int, int]:
    """How much of a picture's width goes to the people, and how much to the board."""
    board_px = 0 if not board else max(round(width * BOARD_SHARE), 1) if scene else width
    return width - board_px, board_px
