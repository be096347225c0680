"""Recordings: people's looks, their packets, ink and sound, in typed chunks. docs/recordings.md has the layout."""

import json
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .arkit import ARKIT_NAMES
from .array_file import Layout, flattened, from_bytes, grouped, to_bytes
from .avatar import Arrays, Avatar, Look
from .avatar_file import look_from_bytes, look_to_bytes
from .character.value import Character
from .chunks import Format, chunk
from .errors import VisavisError
from .files import failing_as, mode_to_replace, move_into_place
from .ink.packing import Edits, pack_edits, unpack_edits
from .observation import LANDMARK_COUNT
from .packet import PACKET_SIZES, Packets
from .presence import LATENT_SIZE

VERSION = 1
MAX_PEOPLE = 32
MAX_PACKETS = 10_000_000
MAX_NAME_LENGTH = 200
MAX_SOUND_BYTES = 1275  # of one Opus frame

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
    """All that is needed to draw someone's packets."""

    name: str
    look: Look | Character
    source_size: tuple[int, int]  # of the picture that they were tracked in
    on_floor: bool = False  # their motion is on a floor at y = 0, as a motion file's is, and is shown head to foot
    shapes: Arrays | None = None  # what turns an enrolled face's latent into ARKit weights; a peer sends none

    @staticmethod
    def of(avatar: Avatar, source_size: tuple[int, int]) -> "Person":
        shapes = {
            "arkit": avatar.arkit,
            "rest": avatar.landmarks["rest"],
            "basis": avatar.landmarks["basis"][:LATENT_SIZE],
        }
        return Person(avatar.name, avatar.shown, source_size, shapes=None if avatar.worn else shapes)


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    packets: Mapping[Person, Packets]  # in order of time
    complete: bool  # False if it was cut short
    ink: Sequence[tuple[float, Edits]] = ()  # with their times, on the packets' clock
    sound: Mapping[int, bytes] = field(default_factory=dict)  # Opus frames, by their milliseconds on that clock


class Recorder:
    """Appends packets to an open file."""

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path = file, path
        self._people: dict[Person, int] = {}
        self.count = 0

    def write(self, person: Person, packet: bytes) -> None:
        if person not in self._people:
            self._introduce(person)
        if self.count == MAX_PACKETS:
            raise VisavisError(f"{self._path}: a recording holds at most {MAX_PACKETS:,} packets")
        self._chunk(b"FACE", self._people[person], packet)
        self.count += 1

    def write_ink(self, time_s: float, edits: Edits) -> None:
        self._timed(b"INKS", time_s, pack_edits(edits))

    def write_sound(self, time_s: float, frame: bytes) -> None:
        self._timed(b"OPUS", time_s, frame)

    def finish(self) -> None:
        self._chunk(b"DONE", 0, b"")

    def _introduce(self, person: Person) -> None:
        if len(self._people) == MAX_PEOPLE:
            raise VisavisError(f"{self._path}: a recording holds at most {MAX_PEOPLE} people")
        number = self._people[person] = len(self._people)
        facts: dict[str, object] = {
            "name": person.name[:MAX_NAME_LENGTH],
            "source_size": [int(side) for side in person.source_size],
        }
        facts |= {"on_floor": True} if person.on_floor else {}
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
def recording_to(path: Path) -> Iterator[Recorder]:
    """Record to `path`. Whatever stops the block, the packets so far are on disk and an earlier file is not lost.

    If there is an earlier file, the recording grows in NAME.partial-*.rec and replaces it when the block succeeds.
    """
    with failing_as(path, "cannot write"):
        growing = path.with_name(f"{path.stem[:40]}.partial-{secrets.token_hex(3)}.rec") if path.exists() else path
        growing.touch(mode_to_replace(path), exist_ok=False)
        file = growing.open("wb")
        file.write(_FORMAT.head)
    recorder = Recorder(file, growing)
    try:
        yield recorder
        recorder.finish()
        with failing_as(path, "cannot write"):
            file.close()
            if recorder.count:
                move_into_place(growing, path)
    finally:
        with suppress(OSError):  # on a full disk, closing repeats the error that is already on its way
            file.close()
        if not recorder.count:
            growing.unlink(missing_ok=True)


def load_recording(path: Path) -> Recording:
    """Read and check a recording, up to the cut if there is one."""
    looks: dict[int, Look | Character] = {}
    people: dict[int, tuple[Person, Packets]] = {}
    shapes, sound = dict[int, Arrays](), dict[int, bytes]()
    complete, count, ink = False, 0, list[tuple[float, Edits]]()
    with failing_as(path, "cannot read"), path.open("rb") as file:
        for kind, number, body in _FORMAT.chunks(file, f"{path}: "):
            if kind == b"DONE":
                complete = True
                break
            if kind == b"FACE" and number in people and len(body) in PACKET_SIZES and count < MAX_PACKETS:
                people[number][1].append(body)
                count += 1
            elif kind == b"LOOK" and number not in looks and number < MAX_PEOPLE:
                looks[number] = look_from_bytes(body, str(path))
            elif kind == b"ARKT" and number in looks and number not in shapes:
                shapes[number] = grouped(from_bytes(body, str(path)), _SHAPES, {}, str(path))["shapes"]
            elif kind == b"OPUS" and 4 < len(body) <= 4 + MAX_SOUND_BYTES:
                sound[int.from_bytes(body[:4], "little")] = body[4:]
            elif kind == b"PERS" and number in looks and number not in people:
                people[number] = _person(body, looks[number], shapes.get(number), path), Packets()
            elif kind == b"INKS":
                ink.append((int.from_bytes(body[:4], "little") / 1000, unpack_edits(body[4:], f"{path}: ")))
            elif kind in (b"FACE", b"LOOK", b"ARKT", b"PERS", b"OPUS"):
                raise VisavisError(f"{path}: damaged: a {kind.decode()} chunk is out of place or over a limit")
    packets = {who: rows for who, rows in people.values() if rows}
    if not packets:
        raise VisavisError(f"{path}: the recording ends before its first frame")
    if any((np.diff(rows.times_s()) < 0).any() for rows in packets.values()):
        raise VisavisError(f"{path}: damaged: its time runs backwards")
    return Recording(packets, complete, sorted(ink, key=lambda each: each[0]), sound)


def _person(body: bytes, look: Look | Character, shapes: Arrays | None, path: Path) -> Person:
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"name": str(name), "source_size": [int(width), int(height)], **more}:
                if len(name) <= MAX_NAME_LENGTH and 0 < width < 2**16 and 0 < height < 2**16:
                    return Person(name, look, (int(width), int(height)), more.get("on_floor") is True, shapes)
    raise VisavisError(f"{path}: damaged: a person's name or source size is not valid")
