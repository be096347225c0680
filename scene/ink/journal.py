"""Strokes and edits as MessagePack, for recordings and calls, and the `.ink` file, which is a growing list of edits."""

import secrets
from collections.abc import Container, Mapping
from io import BytesIO
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from ..errors import refusing
from ..storage.containers import Format, chunk
from .slide_pictures import jpeg_size
from .stroke import LETTER_POINTS, MAX_POINTS, Ink, Label, Stroke, Text

Edits = Mapping[str, Stroke | None]  # by key: the stroke that takes that place, or None to erase it

# Eight digits of painting order, eight at random, and a dash if only the author may save or record it.
Key = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}-?\Z")]
_FORMAT = Format(b"VISAVINK", 2, "ink file")
Labels = list[tuple[str, list[Key], bool]]


class Packed(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    colour: Annotated[bytes, Meta(min_length=4, max_length=4)]
    anchor: Annotated[str, Meta(max_length=256)]
    view: Annotated[bytes, Meta(min_length=36, max_length=36)]
    rings: tuple[Annotated[int, Meta(ge=3, le=MAX_POINTS)], ...]
    timed: bool
    rows: bytes  # float32: x, y, z, width and, if it is timed, time
    text: Text | None = None

    @property
    def letters(self) -> int:
        return len(self.text.words) if self.text else 0

    @property
    def cost(self) -> int:
        """At least its stroke's `cost`."""
        return len(self.rows) // 16 + LETTER_POINTS * self.letters


def pack_stroke(stroke: Stroke) -> Packed:
    timed = stroke.times_s is not None
    rows = np.column_stack([stroke.points, stroke.widths_m, *([] if stroke.times_s is None else [stroke.times_s])])
    view, numbers = (values.astype("<f4").tobytes() for values in (stroke.view, rows))
    return Packed(bytes(stroke.colour), stroke.anchor[:256], view, stroke.rings, timed, numbers, stroke.text)


def unpack_stroke(packed: Packed) -> Stroke:
    """The stroke in `packed`. Raises ValueError if a value is out of range."""
    with np.errstate(all="ignore"):
        rows = np.frombuffer(packed.rows, "<f4").reshape(-1, 4 + packed.timed).astype(float)
        view = np.frombuffer(packed.view, "<f4").reshape(3, 3).astype(float)
    red, green, blue, alpha = packed.colour
    colour, times_s = (red, green, blue, alpha), rows[:, 4] if packed.timed else None
    stroke = Stroke(rows[:, :3], rows[:, 3], colour, times_s, view, packed.anchor, packed.rings, packed.text)
    if not stroke.sound:
        raise ValueError("a stroke has a value that is out of range")
    return stroke


def pack_edits(edits: Edits) -> bytes:
    return msgspec.msgpack.encode({key: stroke and pack_stroke(stroke) for key, stroke in edits.items()})


def unpack_edits(data: bytes, whose: str = "") -> Edits:
    with refusing(f"{whose}damaged", msgspec.MsgspecError, ValueError, RecursionError, with_cause=True):
        edits = msgspec.msgpack.decode(data, type=dict[Key, Packed | None])
        return {key: unpack_stroke(packed) if packed else None for key, packed in edits.items()}


def new_key(order: int) -> str:
    return f"{min(order, 2**32 - 1):08x}{secrets.token_hex(4)}"


def replay(data: bytes) -> tuple[dict[str, Stroke], Labels, set[str], dict[str, bytes]]:
    """The strokes by key in painting order, the labels, the keys of strokes that others drew, and slides' pictures."""
    edits, labels, theirs, pictures = dict[str, Stroke | None](), Labels(), set[str](), dict[str, bytes]()
    for kind, by_others, body in _FORMAT.chunks(BytesIO(data)):
        if kind == b"EDIT":
            edits |= (part := unpack_edits(body))
            theirs.update(part if by_others else ())
        elif kind == b"TEXT":
            with refusing("damaged", msgspec.MsgspecError, with_cause=True):
                labels = msgspec.msgpack.decode(body, type=Labels)
        elif kind == b"PICT":
            with refusing("damaged", msgspec.MsgspecError, ValueError, with_cause=True):
                anchor, picture = msgspec.msgpack.decode(body, type=tuple[str, bytes])
            jpeg_size(picture)
            pictures[anchor] = picture
    return {key: stroke for key in sorted(edits) if (stroke := edits[key])}, labels, theirs, pictures


def read_journal(data: bytes) -> Ink:
    strokes, labels, _, pictures = replay(data)
    places = {key: index for index, key in enumerate(strokes)}
    whole = [label for label in labels if label[1] and all(key in places for key in label[1])]
    indexed = [Label(text, tuple(places[key] for key in keys), typed) for text, keys, typed in whole]
    return Ink([*strokes.values()], indexed, pictures)


def journal_bytes(ink: Ink) -> bytes:
    keys = [new_key(order) for order in range(len(ink.strokes))]
    labels = [(label.text, [keys[index] for index in label.strokes], label.typed) for label in ink.labels]
    return whole_journal(dict(zip(keys, ink.strokes, strict=True)), labels, ink.pictures)


def whole_journal(strokes: Edits, labels: Labels, pictures: Mapping[str, bytes], theirs: Container[str] = ()) -> bytes:
    """A whole file. A slide's picture is left out unless one of the strokes is on it."""
    inked = {stroke.anchor for stroke in strokes.values() if stroke}
    chunks = [chunk(b"PICT", 0, msgspec.msgpack.encode(each)) for each in pictures.items() if each[0] in inked]
    chunks += chunk(b"TEXT", 0, msgspec.msgpack.encode(labels)), edit_chunks(strokes, theirs)
    return _FORMAT.head + b"".join(chunks)


def edit_chunks(edits: Edits, theirs: Container[str]) -> bytes:
    """A chunk's number is 1 if other people drew its strokes."""
    own, others = ({key: each for key, each in edits.items() if (key in theirs) == mark} for mark in (False, True))
    return chunk(b"EDIT", 0, pack_edits(own)) + (chunk(b"EDIT", 1, pack_edits(others)) if others else b"")
