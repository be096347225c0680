"""The `Source` interface, and endless sources, whose thread keeps only the newest frame and reconnects."""

import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, suppress

import numpy as np

from ...scene.errors import VisavisError
from ...scene.observation import Frame
from .decoding import USUAL_FPS

# One connection's RGB pictures, as they come. It ends, or raises VisavisError, when the connection does.
Feed = Generator[np.ndarray, None, None]

IDLE_S = 0.1
# Longer than IDLE_S, so that a slow camera's pause between two frames is not taken for an outage.
STALL_S = 0.25
RETRY_S = 0.25
CLOSE_WAIT_S = 1.0


class Source(AbstractContextManager):
    name: str  # for messages; it holds no password
    live: bool
    fps: float  # a file's average; for a live source, a running measurement
    frame_count: int | None = None  # an estimate

    @abstractmethod
    def frames(self) -> Iterator[Frame | None]:
        """Frames whose times rise strictly from 0.

        A file yields every frame, from the start on each call. A live source yields only its newest, and None about
        every 0.1 s while it has nothing.
        """

    @abstractmethod
    def close(self) -> None:
        """Let go of the file, device or connection. `frames` then ends."""

    def __exit__(self, *_: object) -> None:
        self.close()


class LiveSource(Source):
    """An endless source, read on a thread. The first frame is read at once, so that a wrong device raises here."""

    live = True

    def __init__(self, name: str, feed: Feed, reconnect: Callable[[], Feed]) -> None:
        image = next(feed, None)
        if image is None:
            raise VisavisError(f"{name}: gives no picture")
        self.name, self.fps = name, USUAL_FPS
        self._started_s, self._time_s = time.perf_counter(), 0.0
        self._newest: Frame | None = Frame(0.0, image)
        self._failure: Exception | None = None
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._reader = threading.Thread(target=self._read, args=(feed, reconnect), name="source", daemon=True)
        self._reader.start()

    def frames(self) -> Iterator[Frame | None]:
        wait_s = STALL_S
        while not self._closed.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._newest is not None, wait_s)
                frame, self._newest = self._newest, None
            if self._failure:
                raise self._failure
            wait_s = IDLE_S if frame is None else STALL_S
            yield frame

    def close(self) -> None:
        self._closed.set()
        # A read that hangs cannot be interrupted. The thread then lets go by itself, at that read's time-out.
        self._reader.join(CLOSE_WAIT_S)

    def _read(self, feed: Feed, reconnect: Callable[[], Feed]) -> None:
        try:
            while True:
                with suppress(VisavisError), closing(feed):
                    for image in feed:
                        if self._closed.is_set():
                            return
                        self._publish(image)
                if self._closed.wait(RETRY_S):
                    return
                feed = reconnect()
        except Exception as error:  # a fault, not an outage: the consumer must not wait for ever
            self._failure = error

    def _publish(self, image: np.ndarray) -> None:
        gap_s = max(time.perf_counter() - self._started_s - self._time_s, 1e-6)
        self._time_s += gap_s
        if gap_s < 1:
            self.fps = 1 / (0.9 / self.fps + 0.1 * gap_s)
        with self._changed:
            self._newest = Frame(self._time_s, image)
            self._changed.notify()
