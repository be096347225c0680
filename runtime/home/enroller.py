"""Enrolment's own process, which keeps torch and its long steps away from the window.

Its arguments are the source and the avatar's path. It prints a `Report` a line.
"""

import os
import signal
import sys
from collections.abc import Iterator
from time import perf_counter

import cv2
import msgspec

from ...capture.sources import Source, open_source
from ...scene.errors import VisavisError
from ...scene.observation import Frame
from ..enrolment import enroll
from ..text import plain_message

PICTURE_WIDTH_PX, PICTURE_EVERY_S = 640, 1 / 20


class Report(msgspec.Struct, omit_defaults=True):
    stage: str = ""
    share: float = 0.0
    jpeg: bytes = b""  # what is being filmed
    filmed_s: float = 0.0
    notes: list[str] | None = None  # the last report of a success
    error: str = ""


class _Watched(Source):
    def __init__(self, name: str) -> None:
        self._source = source = open_source(name)
        self.name, self.live, self.fps, self.frame_count = source.name, source.live, source.fps, source.frame_count

    def frames(self) -> Iterator[Frame | None]:
        due_s = 0.0
        for frame in self._source.frames():
            if frame and perf_counter() >= due_s:
                due_s, zoom = perf_counter() + PICTURE_EVERY_S, min(PICTURE_WIDTH_PX / max(frame.image.shape), 1)
                small = cv2.resize(frame.image, None, fx=zoom, fy=zoom)
                _send(Report(jpeg=cv2.imencode(".jpg", small)[1].tobytes(), filmed_s=float(frame.time_s)))
            yield frame

    def close(self) -> None:
        self._source.close()


def _send(report: Report) -> None:
    try:
        sys.stdout.buffer.write(msgspec.json.encode(report) + b"\n")
        sys.stdout.buffer.flush()
    except OSError:
        os._exit(1)  # the window's process has died, and the camera must not stay on


def main(source: str, out: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a terminal's Ctrl-C comes here too
    try:
        result = enroll(source, out, progress=lambda stage, share: _send(Report(stage, float(share))), opener=_Watched)
        _send(Report(notes=result.notes))
    except VisavisError as error:
        _send(Report(error=plain_message(error)))


if __name__ == "__main__":
    main(*sys.argv[1:])
