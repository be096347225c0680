"""EyeTrackVR and Babble boards on a serial port, as the OpenIris firmware drives it."""

import struct
import sys
import time
from functools import partial

import serial

from ...scene.errors import VisavisError
from ..live import Feed, LiveSource
from ..source import Source
from .pictures import decode_grey

MARKER = b"\xff\xa0\xff\xa1"
BAUD = 115_200 if sys.platform == "darwin" else 3_000_000  # macOS refuses the latter; over USB neither sets the pace
TIMEOUT_S = 3.0
_HEADER = struct.Struct("<4sH")
_POLL_S = 0.1


class Splitter:
    """Finds the JPEGs in a stream of bytes that also holds the board's log, and may lose some."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The pictures that `data` completes."""
        held, found = self._held, list[bytes]()
        held += data
        while (start := held.find(MARKER)) >= 0:
            del held[:start]
            if len(held) < _HEADER.size:
                return found
            end = _HEADER.size + _HEADER.unpack_from(held)[1]
            # A JPEG's data escapes every FF, so a marker inside one means that it was cut short.
            if (following := held.find(MARKER, 1, end + len(MARKER) - 1)) >= 0:
                del held[:following]
            elif len(held) < end:
                return found
            else:
                found.append(bytes(held[_HEADER.size : end]))
                del held[: max(end - len(MARKER) + 1, 1)]
        del held[: 1 - len(MARKER)]
        return found


def open_board(port: str, timeout_s: float = TIMEOUT_S) -> Source:
    feed = partial(_feed, port, timeout_s)
    return LiveSource(port, feed(), feed)


def _feed(port: str, timeout_s: float) -> Feed:
    line = serial.Serial(None, BAUD, timeout=_POLL_S, exclusive=True)
    line.port = port
    try:
        with line:
            splitter, seen_s = Splitter(), time.monotonic()
            while time.monotonic() - seen_s < timeout_s:
                newest = splitter.feed(line.read(line.in_waiting or 1))[-1:]  # a backlog is thrown away
                if newest and (picture := decode_grey(newest[0], ("JPEG",))) is not None:
                    yield picture
                    seen_s = time.monotonic()
    except (OSError, ValueError) as error:
        raise VisavisError(f"{port}: cannot read: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    cause = error.__context__ or error  # pyserial wraps the system's error in a sentence that repeats the port
    if isinstance(cause, PermissionError):
        return "permission denied\nOn Linux, join the group that owns the port, which is usually dialout."
    if isinstance(cause, BlockingIOError):
        return "another program is using it"
    return getattr(cause, "strerror", None) or "not a serial port"
