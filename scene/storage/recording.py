"""Recordings: people's looks, their packets, ink, slides and sound, in typed chunks. docs/formats.md has the layout."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import BinaryIO

import numpy as np

from ..avatar import Arrays, Avatar, Look
from ..camera import SourceLens
from ..character import Character
from ..errors import VisavisError, naming
from ..face.arkit import ARKIT_NAMES
from ..ink.journal import Edits, pack_edits, unpack_edits
from ..ink.slide_pictures import jpeg_size
from ..observation import LANDMARK_COUNT
from ..presence import LATENT_SIZE, PACKET_SIZES, Packets
from ..style import UNCHANGED
from .avatar_file import load_avatar, look_from_bytes, look_to_bytes
from .containers import Format, Layout, chunk, flattened, from_bytes, grouped, to_bytes
from .files import asset, failing_as, growing

VERSION = 2
MAX_PEOPLE = 32
MAX_PACKETS = 10_000_000
MAX_NAME_LENGTH = 200
MAX_SOUND_BYTES = 1275  # of one Opus frame

_GREY = (150, 160, 175)
_FORMAT = Format(b"VISAVREC", VERSION, "recording")
_SHAPES: dict[str, Layout] = {
    "shapes": {
        "arkit": ("f4", (len(ARKIT_NAMES), LATENT_SIZE)),
        "rest": ("f4", (LANDMARK_COUNT, 3)),
        "basis": ("f4", (LATENT_SIZE, LANDMARK_COUNT, 3)),
    }
}


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Person:
    """A named person and their look: all that is needed to draw their packets."""

    name: str
    look: Look | Character
    source_size: tuple[int, int]  # of the picture that they were tracked in
    on_floor: bool = False  # their motion is on a floor at y = 0, as a motion file's is, and is shown head to foot
    shapes: Arrays | None = None  # what turns an enrolled face's latent into ARKit weights; a peer sends none

    @property
    def lens(self) -> SourceLens | None:
        return self.look.lens if isinstance(self.look, Look) else None

    @staticmethod
    def of(avatar: Avatar, source_size: tuple[int, int]) -> "Person":
        marks = avatar.landmarks
        shapes = {"arkit": avatar.arkit, "rest": marks["rest"], "basis": marks["basis"][:LATENT_SIZE]}
        return Person(avatar.name, avatar.shown, source_size, shapes=None if avatar.worn else shapes)


@dataclass(slots=True, eq=False)
class Attendee:
    """A person in a call that is being recorded, whose packets may arrive long before their look."""

    name: str
    source_size: tuple[int, int]
    look: Look | Character | None = None
    on_floor, shapes = False, None


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    packets: Mapping[Person, Packets]  # in order of time
    complete: bool  # False if it was cut short
    ink: Sequence[tuple[float, Edits]] = ()  # with their times, on the packets' clock
    sound: Mapping[int, bytes] = field(default_factory=dict)  # Opus frames, by their milliseconds on that clock
    slides: Sequence[tuple[float, str, bytes]] = ()  # from when each sheet showed each JPEG; "" ends a presentation


class Recorder:
    """Appends packets to an open file."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        self._people: dict[Person | Attendee, int] = {}
        self._awaited: set[Person | Attendee] = set()
        self.count = 0

    def write(self, person: Person | Attendee, packet: bytes) -> None:
        if person not in self._people or (person.look and person in self._awaited):
            self._introduce(person)
        if self.count == MAX_PACKETS:
            raise VisavisError(f"{self._path}: a recording holds at most {MAX_PACKETS:,} packets")
        self._chunk(b"HELD" if person in self._awaited else b"FACE", self._people[person], packet)
        self.count += 1

    def write_ink(self, time_s: float, edits: Edits) -> None:
        self._timed(b"INKS", time_s, pack_edits(edits))

    def write_slide(self, time_s: float, sheet: str, jpeg: bytes) -> None:
        self._timed(b"SLID", time_s, sheet.encode() + b"\n" + jpeg)

    def write_sound(self, time_s: float, frame: bytes) -> None:
        self._timed(b"OPUS", time_s, frame)

    def finish(self) -> None:
        self._chunk(b"DONE", 0, b"")

    def _introduce(self, person: Person | Attendee) -> None:
        if (number := self._people.setdefault(person, len(self._people))) == MAX_PEOPLE:
            raise VisavisError(f"{self._path}: a recording holds at most {MAX_PEOPLE} people")
        size = [int(side) for side in person.source_size]
        facts: dict[str, object] = {"name": person.name[:MAX_NAME_LENGTH], "source_size": size}
        facts |= {"on_floor": True} if person.on_floor else {}
        if not person.look:
            self._awaited.add(person)
            return self._chunk(b"WAIT", number, json.dumps(facts).encode())
        self._awaited.discard(person)
        self._chunk(b"LOOK", number, look_to_bytes(person.look))
        if person.shapes:
            self._chunk(b"ARKT", number, to_bytes(flattened({"shapes": person.shapes}, _SHAPES)))
        self._chunk(b"PERS", number, json.dumps(facts).encode())

    def _timed(self, kind: bytes, time_s: float, body: bytes) -> None:
        self._chunk(kind, 0, round(1000 * time_s).to_bytes(4, "little") + body)

    def _chunk(self, kind: bytes, number: int, body: bytes) -> None:
        with failing_as(self._path, "cannot write"):
            self._file.write(chunk(kind, number, body))
            self._file.flush()


@contextmanager
def recording_to(path: Path, on_earlier: Callable[[Path], object] = lambda _: None) -> Iterator[Recorder]:
    """Record to `path`. However the block ends, the packets so far are on disk. An earlier file is renamed."""
    with growing(path, on_earlier) as file_path:
        with failing_as(path, "cannot write"):
            file = file_path.open("wb")
            file.write(_FORMAT.head)
        recorder = Recorder(file, file_path)
        try:
            yield recorder
            recorder.finish()
        finally:
            with suppress(OSError):  # on a full disk, closing repeats the error that is already on its way
                file.close()
            if not recorder.count:
                file_path.unlink(missing_ok=True)


def load_recording(path: Path) -> Recording:
    """Read and check a recording, up to the cut if there is one."""
    looks: dict[int, Look | Character] = {}
    facts, rows, introduced = dict[int, bytes](), dict[int, Packets](), set[int]()
    shapes, sound = dict[int, Arrays](), dict[int, bytes]()
    slides = list[tuple[float, str, bytes]]()
    complete, count, ink = False, 0, list[tuple[float, Edits]]()
    with failing_as(path, "cannot read"), path.open("rb") as file:
        for kind, number, body in _FORMAT.chunks(file, f"{path}: "):
            if kind == b"DONE":
                complete = True
                break
            expected = b"FACE" if number in introduced else b"HELD" if number in facts else None
            if kind == expected and len(body) in PACKET_SIZES and count < MAX_PACKETS:
                rows[number].append(body)
                count += 1
            elif kind == b"LOOK" and number not in looks and number < MAX_PEOPLE:
                looks[number] = look_from_bytes(body, str(path))
            elif kind == b"ARKT" and number in looks and number not in shapes:
                shapes[number] = grouped(from_bytes(body, str(path)), _SHAPES, {}, str(path))["shapes"]
            elif kind == b"OPUS" and 4 < len(body) <= 4 + MAX_SOUND_BYTES:
                sound[int.from_bytes(body[:4], "little")] = body[4:]
            elif kind == b"PERS" and number in looks and number not in introduced:
                facts[number], rows[number] = body, rows.get(number) or Packets()
                introduced.add(number)
            elif kind == b"WAIT" and number not in facts and number < MAX_PEOPLE:
                facts[number], rows[number] = body, Packets()
            elif kind == b"INKS":
                ink.append((int.from_bytes(body[:4], "little") / 1000, unpack_edits(body[4:], f"{path}: ")))
            elif kind == b"SLID":
                slides.append(_slide(body, path))
            elif kind in (b"FACE", b"HELD", b"LOOK", b"ARKT", b"PERS", b"WAIT", b"OPUS"):
                raise VisavisError(f"{path}: damaged: a {kind.decode()} chunk is out of place or over a limit")
    if unknown := facts.keys() - looks.keys():
        looks |= dict.fromkeys(unknown, _silhouette())
    people = {_person(body, looks[number], shapes.get(number), path): rows[number] for number, body in facts.items()}
    if not (packets := {person: each for person, each in people.items() if each}):
        raise VisavisError(f"{path}: the recording ends before its first frame")
    if any((np.diff(each.times_s()) < 0).any() for each in packets.values()):
        raise VisavisError(f"{path}: damaged: its time runs backwards")
    return Recording(packets, complete, sorted(ink, key=lambda each: each[0]), sound, sorted(slides))


def _slide(body: bytes, path: Path) -> tuple[float, str, bytes]:
    sheet, _, jpeg = body[4:].partition(b"\n")
    if sheet and not re.fullmatch(rb"slide:[0-9a-f]{1,32}:[0-9]{1,9}", sheet):
        raise VisavisError(f"{path}: damaged: a slide's name is not valid")
    if sheet:
        with naming(path):
            jpeg_size(jpeg)
    return int.from_bytes(body[:4], "little") / 1000, sheet.decode(), jpeg


def _silhouette() -> Look:
    """A grey figure with no expression, for someone whose look never came."""
    look = load_avatar(asset("lee.avatar")).look
    still = {name: np.zeros_like(look.decoder[name]) for name in ("mesh_basis", "tile_basis")}
    colours = look.figure.colours.copy()
    colours[:] = (*_GREY, 0)
    figure = replace(look.figure, colours=colours)
    return replace(look, decoder={**look.decoder, **still}, figure=figure, shells=None, gains=UNCHANGED)


def _person(body: bytes, look: Look | Character, shapes: Arrays | None, path: Path) -> Person:
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"name": str(name), "source_size": [int(width), int(height)], **more}:
                if len(name) <= MAX_NAME_LENGTH and 0 < width < 2**16 and 0 < height < 2**16:
                    return Person(name, look, (int(width), int(height)), more.get("on_floor") is True, shapes)
    raise VisavisError(f"{path}: damaged: a person's name or source size is not valid")
