"""Our own ink file: a list of edits that grows as they are made. docs/ink.md has the layout."""

import secrets
from io import BytesIO

import msgspec

from ..chunks import Format, chunk
from ..errors import VisavisError
from .packing import Edits, Key, pack_edits, unpack_edits
from .stroke import Ink, Label, Stroke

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
    return whole_journal(dict(zip(keys, ink.strokes, strict=True)), labels)


def whole_journal(strokes: Edits, labels: Labels) -> bytes:
    return _FORMAT.head + chunk(b"TEXT", 0, msgspec.msgpack.encode(labels)) + edit_chunk(strokes)


def edit_chunk(edits: Edits) -> bytes:
    return chunk(b"EDIT", 0, pack_edits(edits))
