"""The file of `host --room`: the room's keys, its reserved seats and its ink. docs/formats.md has the layout."""

import io
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta

from ...scene.errors import VisavisError, refusing
from ...scene.ink.journal import Edits, pack_edits, unpack_edits
from ...scene.storage.containers import Format, chunk
from ...scene.storage.files import PRIVATE, read_file, write_file
from .ink_log import MAX_LOG_BYTES, fits_a_call
from .invite import SECRET_BYTES
from .lobby import Reservation
from .messages import SFU_SEATS, Value

_FORMAT = Format(b"VISAVROM", 1, "room file")


class SavedRoom(Value, frozen=True):
    secret: Annotated[bytes, Meta(min_length=SECRET_BYTES, max_length=SECRET_BYTES)]
    identity: bytes  # the TLS key and certificate, as PEM
    port: Annotated[int, Meta(ge=1, lt=2**16)]
    reservations: Annotated[tuple[Reservation, ...], Meta(max_length=2 * SFU_SEATS)] = ()
    host_number: Annotated[int, Meta(ge=0, lt=2**30)] = 0
    locked: bool = False
    waiting_room: bool = False


def save_room(path: Path, room: SavedRoom, ink: Edits) -> None:
    """Write a file that only its owner can read."""
    chunks = chunk(b"INKS", 0, pack_edits(ink)) + chunk(b"ROOM", 0, msgspec.msgpack.encode(room))
    write_file(path, _FORMAT.head + chunks, PRIVATE)


def load_room(path: Path) -> tuple[SavedRoom | None, Edits]:
    """The room and its ink, or None if there is no such file yet."""
    if not path.exists() or not (data := read_file(path, MAX_LOG_BYTES, "a room file")):
        return None, {}
    bodies = {kind: body for kind, _, body in _FORMAT.chunks(io.BytesIO(data), f"{path}: ")}
    with refusing(f"{path}: damaged", KeyError, msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        room, ink = msgspec.msgpack.decode(bodies[b"ROOM"], type=SavedRoom), unpack_edits(bodies[b"INKS"], f"{path}: ")
    if not all(stroke and fits_a_call(stroke) for stroke in ink.values()):
        raise VisavisError(f"{path}: damaged: it has a stroke that no call carries")
    return room, ink
