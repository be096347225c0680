"""All that passes between a page and its seat. `page/link.js` is the other end.

A page's message is a row of records, so that one packet carries voice, face and pen. A seat's is one record.
"""

import struct
from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ...scene.errors import VisavisError, refusing
from ..net.messages import MAX_CHAT_LENGTH, Line, Reaction, Value

MAX_UPLOAD_BYTES, MAX_SELFIE_BYTES, MAX_SCREEN_BYTES = 64 * 2**20, 4 * 2**20, 2 * 2**20
ORDER, CLOCK, VOICE, WHOLE_FACE, FACE, POINTER = b"o", b"c", b"v", b"F", b"f", b"p"  # from the page
PART, AVATAR, SELFIE, SCREEN = b"+", b"A", b"S", b"D"  # an upload's parts, and then its last
NEWS, SOUND, PICTURE, KEY_PICTURE = b"n", b"s", b"i", b"I"  # from the seat
TICKET, BEAT = b"t", b"."  # from the seat to the host, which keeps it; from the host, to show that it is there

STAMP = struct.Struct("<I")  # milliseconds, by the sender's own clock
_HEAD = struct.Struct("<cH")
UNREADABLE = "The host could not read what this page sent."
Codec = Literal["h264", "vp8"]


class Tagged(Value, frozen=True, tag=True, omit_defaults=False):
    pass


class Show(Tagged, frozen=True):
    """How the page wants the room drawn. It is the first order, and starts the video afresh."""

    codec: Codec
    aspect: Annotated[float, Meta(gt=0, lt=100)]
    visible: bool


class Join(Tagged, frozen=True):
    name: Line
    look: Line  # a shipped avatar's name, or "" for the last upload
    muted: bool
    camera: bool
    stay_out: bool


class Switch(Tagged, frozen=True):
    name: Literal["muted", "camera", "hand", "stay_out", "board", "sharing"]
    on: bool


class Act(Tagged, frozen=True):
    name: Literal["pen", "highlighter", "laser", "eraser", "undo", "back", "next", "layout", "leave"]


class React(Tagged, frozen=True):
    reaction: Reaction


class Say(Tagged, frozen=True):
    text: Annotated[str, Meta(max_length=MAX_CHAT_LENGTH)]


Order = Show | Join | Switch | Act | React | Say


def read_records(message: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The kind and the body of each record."""
    start = 0
    while start < len(message):
        kind, length = unpacked(_HEAD, message[start : start + _HEAD.size])
        if (start := start + _HEAD.size + length) > len(message):
            raise VisavisError(UNREADABLE)
        yield kind, message[start - length : start]


def read_order(body: bytes) -> Order:
    with refusing(UNREADABLE, msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        return msgspec.json.decode(body, type=Order)


def unpacked(layout: struct.Struct, body: bytes) -> tuple:
    """The fields at the start of `body`."""
    if len(body) < layout.size:
        raise VisavisError(UNREADABLE)
    return layout.unpack_from(body)


def news(kind: str, **facts: object) -> bytes:
    """Something for the page to show. `News`, in `page/link.js`, lists the kinds."""
    return NEWS + msgspec.json.encode({"type": kind, **facts})


def stamp_of(time_s: float) -> bytes:
    return STAMP.pack(round(time_s * 1000) % 2**32)
