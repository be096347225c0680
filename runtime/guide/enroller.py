"""Enrolment's own process, which keeps torch and its long steps away from the window.

Its arguments are a `Request` as JSON, and "piped" if the pictures come on its input. It stops when that closes.
"""

import _thread
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import IO

import cv2

from ...capture.live import IDLE_S
from ...capture.sources import Source, open_source
from ...capture.video import USUAL_FPS
from ...scene.avatar_file import avatar_to_bytes
from ...scene.errors import VisavisError
from ...scene.observation import Frame
from ..enrolment import Request
from ..text import plain_message
from .pipe import News, Outcome, read_frames, write_news

_MOST_WAITING = 3  # more would make the prompts lag


class _Piped(Source):
    """The window's camera."""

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
    send = partial(write_news, os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)  # a library's chatter must not get among the news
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
