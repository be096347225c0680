"""Pictures from a headset camera: decoding, cropping, and reading EyeTrackVR and Babble boards on a serial port."""

import io
import math
import struct
import sys
import time
from functools import partial
from typing import Annotated

import cv2
import msgspec
import numpy as np
import serial
from PIL import Image

from ...scene.errors import VisavisError
from ..video.live import Feed, LiveSource, Source

MAX_SIDE_PX = 4096
LEAST_CROP = 0.1
MARKER = b"\xff\xa0\xff\xa1"
BAUD = 115_200 if sys.platform == "darwin" else 3_000_000  # macOS refuses the latter; over USB neither sets the pace
TIMEOUT_S = 3.0
_HEADER = struct.Struct("<4sH")
_POLL_S = 0.1


def decode_picture(data: bytes, formats: tuple[str, ...], mode: str = "L") -> np.ndarray | None:
    """The picture, uint8 in Pillow's `mode`; None if it is damaged, too large or in another format."""
    try:
        with Image.open(io.BytesIO(data), formats=formats) as picture:
            return np.asarray(picture.convert(mode)) if max(picture.size) <= MAX_SIDE_PX else None
    except (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError):
        return None


class Crop(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A square of a camera's picture that shows the eye or mouth upright, as someone facing the wearer sees it."""

    x: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5  # of the centre, as shares of the picture
    y: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5
    size: Annotated[float, msgspec.Meta(ge=LEAST_CROP, le=1.5)] = 1.0  # as a share of the shorter side
    degrees: Annotated[float, msgspec.Meta(ge=-180, le=180)] = 0.0  # that the picture is turned, clockwise
    flip: bool = False  # left to right, after turning

    def axes(self, width: int, height: int) -> np.ndarray:
        """The (2, 3) matrix from the square, which spans -1 to 1, to a picture's pixels."""
        half, angle = self.size * min(width, height) / 2, math.radians(self.degrees)
        cos, sin, across = half * math.cos(angle), half * math.sin(angle), -1 if self.flip else 1
        return np.array([[across * cos, sin, self.x * width], [-across * sin, cos, self.y * height]])

    def cut(self, image: np.ndarray, side_px: int) -> np.ndarray:
        """Cut this crop from a grey or RGB picture, as (side_px, side_px) uint8."""
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        while self.size * min(grey.shape) > 2 * side_px:  # or lashes and noise would shimmer
            grey = cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2), interpolation=cv2.INTER_AREA)
        place = self.axes(*grey.shape[::-1])
        place[:, 2] += place[:, :2].sum(1) * (1 / side_px - 1) - 0.5
        place[:, :2] *= 2 / side_px
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(grey, place, (side_px, side_px), None, flags, cv2.BORDER_REPLICATE)


class Splitter:
    """Finds the JPEGs in a serial stream that also holds the board's log and may drop bytes."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """Take more bytes, and return the JPEGs that they complete."""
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
                if newest and (picture := decode_picture(newest[0], ("JPEG",))) is not None:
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
