"""What passes between the window and enrolment's own process."""

import os
import struct
from collections.abc import Iterator
from typing import IO, TYPE_CHECKING

import msgspec
import numpy as np

from ...scene.guidance import Guidance
from ...scene.observation import Frame
from ..text import plain

if TYPE_CHECKING:
    from ..enrolment import EnrolmentResult

_PICTURE, _LENGTH = struct.Struct("<dII"), struct.Struct("<I")


class Outcome(msgspec.Struct):
    """Paths are as the file system spells them, which need not be UTF-8."""

    avatar: bytes
    report: bytes
    verdict: str
    notes: list[str]

    @staticmethod
    def of(result: "EnrolmentResult") -> "Outcome":
        paths = os.fsencode(result.avatar_path), os.fsencode(result.report_path)
        return Outcome(*paths, result.verdict, [plain(note) for note in result.notes])


class News(msgspec.Struct, omit_defaults=True):
    """One thing at a time."""

    progress: tuple[str, float] | None = None
    guidance: Guidance | None = None
    draft: bytes = b""
    outcome: Outcome | None = None
    error: str = ""


def write_news(pipe: IO[bytes], news: News) -> None:
    data = msgspec.msgpack.encode(news)
    pipe.write(_LENGTH.pack(len(data)) + data)  # in one piece, since two threads write
    pipe.flush()


def read_news(pipe: IO[bytes]) -> Iterator[News]:
    while (head := _read(pipe, _LENGTH.size)) and (data := _read(pipe, *_LENGTH.unpack(head))):
        yield msgspec.msgpack.decode(data, type=News)


def write_frame(pipe: IO[bytes], frame: Frame | None) -> None:
    """None ends the filming."""
    pipe.write(_PICTURE.pack(frame.time_s, *frame.image.shape[:2]) if frame else bytes(_PICTURE.size))
    pipe.write(frame.image.tobytes() if frame else b"")
    pipe.flush()


def read_frames(pipe: IO[bytes]) -> Iterator[Frame | None]:
    while head := _read(pipe, _PICTURE.size):
        time_s, height, width = _PICTURE.unpack(head)
        data = _read(pipe, 3 * height * width)
        yield Frame(time_s, np.frombuffer(data, np.uint8).reshape(height, width, 3)) if data else None


def _read(pipe: IO[bytes], count: int) -> bytes:
    """Nothing, if the other end has died before writing so many."""
    return data if len(data := pipe.read(count)) == count else b""
