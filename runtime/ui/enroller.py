"""Enrolment's own process, which keeps torch and its long steps away from the window.

Its arguments are a `Request` as JSON, and "piped" if the pictures come on its input. It stops when that closes.
"""

import _thread
import json
import os
import queue
import signal
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO, TYPE_CHECKING

import cv2
import msgspec
import numpy as np

from ...capture.sources import Source, open_source
from ...capture.video.decoding import USUAL_FPS
from ...capture.video.live import IDLE_S
from ...scene.errors import VisavisError
from ...scene.observation import Frame
from ...scene.progress import Guidance
from ...scene.storage.avatar_file import avatar_to_bytes
from ..pipes import private_output, read_piped, write_piped
from ..session.enrolment import Request
from ..text import plain, plain_message

if TYPE_CHECKING:
    from ..session.enrolment import EnrolmentResult

_PICTURE = struct.Struct("<dII")
_MOST_WAITING = 3  # more would make the prompts lag


class Outcome(msgspec.Struct):
    """What an enrolment made. Paths are bytes, since a file system's names need not be UTF-8."""

    avatar: bytes
    report: bytes
    verdict: str
    notes: list[str]

    @staticmethod
    def of(result: "EnrolmentResult") -> "Outcome":
        paths = os.fsencode(result.avatar_path), os.fsencode(result.report_path)
        return Outcome(*paths, result.verdict, [plain(note) for note in result.notes])


class News(msgspec.Struct, omit_defaults=True):
    """A message from the enrolment process to the window. One field is set at a time."""

    progress: tuple[str, float] | None = None
    guidance: Guidance | None = None
    draft: bytes = b""
    outcome: Outcome | None = None
    error: str = ""


def write_news(pipe: IO[bytes], news: News) -> None:
    write_piped(pipe, msgspec.msgpack.encode(news))


def read_news(pipe: IO[bytes]) -> Iterator[News]:
    return map(msgspec.msgpack.Decoder(News).decode, read_piped(pipe))


def write_frame(pipe: IO[bytes], frame: Frame | None) -> None:
    """Send a camera frame down the pipe. None ends the filming."""
    write_piped(pipe, _PICTURE.pack(frame.time_s, *frame.image.shape[:2]) + frame.image.tobytes() if frame else b"")


def read_frames(pipe: IO[bytes]) -> Iterator[Frame | None]:
    for data in read_piped(pipe):
        time_s, *size = _PICTURE.unpack_from(data or bytes(_PICTURE.size))
        yield Frame(time_s, np.frombuffer(data, np.uint8, offset=_PICTURE.size).reshape(*size, 3)) if data else None


class _Piped(Source):
    """The window's camera as a video source in the enrolment process, read from a pipe."""

    live, fps = True, USUAL_FPS

    def __init__(self, name: str, pipe: IO[bytes]) -> None:
        self.name, self._waiting, self._over = name, queue.Queue[Frame](_MOST_WAITING), False
        threading.Thread(target=self._read, args=(pipe,), name="window", daemon=True).start()

    def frames(self) -> Iterator[Frame | None]:
        start_s = None
        while not (self._over and self._waiting.empty()):
            try:
                frame = self._waiting.get(timeout=IDLE_S)
            except queue.Empty:
                yield None
                continue
            start_s = frame.time_s if start_s is None else start_s
            yield Frame(frame.time_s - start_s, frame.image)

    def close(self) -> None:
        self._over = True

    def _read(self, pipe: IO[bytes]) -> None:
        for frame in read_frames(pipe):
            if frame is None:
                self.close()
            elif not self._over:
                with suppress(queue.Empty):
                    if self._waiting.full():
                        self._waiting.get_nowait()
                self._waiting.put(frame)
        _thread.interrupt_main(signal.SIGTERM)  # as an exception, so that no half-written file stays


def main(wishes: str, piped: str = "") -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal's Ctrl-C comes here too, and is the window's to act on
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cv2.setNumThreads(0)  # its pool would spin on the core that the window needs
    send = partial(write_news, private_output())
    fields = json.loads(wishes)
    camera = _Piped(fields["sources"][0], os.fdopen(0, "rb"))
    try:
        result = Request(**fields).run(
            lambda stage, share: send(News(progress=(stage, float(share)))),
            lambda guidance: send(News(guidance=guidance)),
            lambda draft: send(News(draft=avatar_to_bytes(draft))),
            (lambda _: camera) if piped else open_source,
        )
        send(News(outcome=Outcome.of(result)))
    except VisavisError as error:
        send(News(error=plain_message(error)))


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, BrokenPipeError):
        main(*sys.argv[1:])
    os._exit(0)  # a thread is still reading the input
