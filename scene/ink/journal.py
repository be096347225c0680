"""Our own ink file: a list of edits that grows as they are made. docs/ink.md has the layout."""

import os
import secrets
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import msgspec

from ..chunks import Format, chunk
from ..errors import VisavisError
from ..files import PRIVATE, USUAL, failing_as, written_whole
from .packing import Edits, Key, pack_edits, unpack_edits
from .stroke import Ink, Label, Stroke

SLACK_BYTES = 4 * 2**20
_FORMAT = Format(b"VISAVINK", 1, "ink file")
Labels = list[tuple[str, list[Key], bool]]


def new_key(order: int) -> str:
    return f"{min(order, 2**32 - 1):08x}{secrets.token_hex(4)}"


def replay(data: bytes) -> tuple[dict[str, Stroke], Labels]:
    """The strokes by key, in painting order."""
    edits, labels = dict[str, Stroke | None](), Labels()
    for kind, _, body in _FORMAT.chunks(BytesIO(data)):
        if kind == b"EDIT":
            edits |= unpack_edits(body)
        elif kind == b"TEXT":
            try:
                labels = msgspec.msgpack.decode(body, type=Labels)
            except msgspec.MsgspecError as error:
                raise VisavisError(f"damaged: {error}") from None
    return {key: stroke for key in sorted(edits) if (stroke := edits[key])}, labels


def read_journal(data: bytes) -> Ink:
    strokes, labels = replay(data)
    places = {key: index for index, key in enumerate(strokes)}
    whole = [label for label in labels if label[1] and all(key in places for key in label[1])]
    return Ink([*strokes.values()], [Label(text, tuple(places[k] for k in keys), typed) for text, keys, typed in whole])


def journal_bytes(ink: Ink) -> bytes:
    keys = [new_key(order) for order in range(len(ink.strokes))]
    labels = [(label.text, [keys[index] for index in label.strokes], label.typed) for label in ink.labels]
    return _whole(dict(zip(keys, ink.strokes, strict=True)), labels)


def _whole(strokes: Edits, labels: Labels) -> bytes:
    return _FORMAT.head + chunk(b"TEXT", 0, msgspec.msgpack.encode(labels)) + chunk(b"EDIT", 0, pack_edits(strokes))


class Journal:
    """Writes `strokes` whole, and then each edit as it is made, straight to the operating system."""

    def __init__(self, path: Path, strokes: Edits, labels: Labels) -> None:
        self.path = path
        with failing_as(path, "cannot write"), written_whole(path, USUAL if path.exists() else PRIVATE) as scratch:
            self._size = self._whole_size = scratch.write_bytes(_whole(strokes, labels))
        with failing_as(path, "cannot write"):
            self._file: BinaryIO = path.open("ab")

    @property
    def wasteful(self) -> bool:
        """Whether it is time to write it whole again."""
        return self._size > 2 * self._whole_size + SLACK_BYTES

    def append(self, edits: Edits) -> None:
        with failing_as(self.path, "cannot write"):
            self._size += self._file.write(chunk(b"EDIT", 0, pack_edits(edits)))
            self._file.flush()

    def close(self) -> None:
        with failing_as(self.path, "cannot write"), self._file:
            os.fsync(self._file.fileno())
