"""A page's camera, microphone and screen, as the devices that a `Call` takes."""

import math
import queue
import struct
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from time import perf_counter

import av
import cv2
import numpy as np
import opuslib_next as opus

from ...capture.audio.blocks import BLOCK, BLOCK_S, RATE, SILENCE
from ...scene.avatar import Avatar
from ...scene.errors import VisavisError, refusing
from ...scene.observation import Observation
from ..inputs.base import STALL_S, Input, InputSample, SourceClock
from ..inputs.webcam import WebcamSolver
from ..net.peer import OLDEST_S
from ..net.screen_codec import CELL, MAX_PIXELS
from ..net.voice import LOOKAHEAD_S
from ..stats import Stats
from .landmarks import LandmarkDecoder
from .protocol import STAMP, UNREADABLE, unpacked

LONGEST_VOICE = 6 * BLOCK  # Opus allows 120 ms in a packet
VOICE_LATE_S = 0.05  # by about this much, when it arrives
RECENT_S = 1.5  # a busy page's sound falls behind its clock
MOST_WAITING = 50  # of faces, or blocks of voice
NOISE_LEVELS = 5  # the RMS change in a cell of a screen that is only its codec's
_WHOLE = struct.Struct("<IHH")  # the time, and the camera's width and height


class PageClock:
    """Maps a page's stamps to `perf_counter`, as if the quickest of its recent messages had taken no time."""

    def __init__(self) -> None:
        self._recent: deque[tuple[float, float]] = deque(maxlen=256)  # when each came, and that less its stamp

    def note(self, sent_ms: int) -> None:
        self._recent.append((now_s := perf_counter(), now_s - sent_ms / 1000))
        while self._recent[0][0] < now_s - RECENT_S:
            self._recent.popleft()

    def local_s(self, stamp_ms: int) -> float:
        return min(stamp_ms / 1000 + min((each for _, each in self._recent), default=math.inf), perf_counter())


class PageCamera(Input):
    """The faces that a page has tracked. While none come it ticks by itself, so that the voice moves the lips."""

    name, live, fps = "browser", True, 30.0

    def __init__(self) -> None:
        self.files = []
        self._decoder, self._size = LandmarkDecoder(), (1, 1)
        self._seen: queue.Queue[Observation] = queue.Queue(MOST_WAITING)

    def opened(self, pace: SourceClock) -> "PageCamera":
        self._pace, pace.origin_s = pace, perf_counter()
        return self

    def take(self, body: bytes, whole: bool, clock: PageClock) -> None:
        if whole:
            _, width, height = unpacked(_WHOLE, body)
            self._size = max(width, 1), max(height, 1)
        time_s = clock.local_s(*unpacked(STAMP, body))
        landmarks = self._decoder.whole(body[_WHOLE.size :]) if whole else self._decoder.update(body[STAMP.size :])
        with suppress(queue.Full):
            self._seen.put_nowait(Observation(time_s, self._size, landmarks))

    def samples(self, start_s: float, stats: Stats) -> Iterator[InputSample]:
        patience_s, origin_s = 0.0, self._pace.origin_s
        while True:
            try:
                seen, patience_s = self._seen.get(timeout=patience_s), 2 * STALL_S
            except queue.Empty:
                patience_s = 1 / self.fps
                yield InputSample(perf_counter() - VOICE_LATE_S - origin_s)
            else:
                if seen.time_s > origin_s:
                    yield InputSample.of(replace(seen, time_s=seen.time_s - origin_s))

    def solver(self, avatar: Avatar) -> WebcamSolver:
        return WebcamSolver(avatar)


class PageMicrophone:
    """Gives each block as it arrives, with the time of its capture. The listeners' buffers smooth out the rest."""

    def __init__(self) -> None:
        self.clock, self._opus = PageClock(), opus.Decoder(RATE, 1)
        self._blocks: queue.Queue[tuple[float, np.ndarray]] = queue.Queue(MOST_WAITING)

    def take(self, body: bytes) -> None:
        (stamp_ms,) = unpacked(STAMP, body)
        with refusing(UNREADABLE, opus.OpusError, ValueError):
            samples = np.frombuffer(self._opus.decode(body[STAMP.size :], LONGEST_VOICE), np.int16).reshape(-1, BLOCK)
        self.clock.note(stamp_ms)
        began_s = self.clock.local_s(stamp_ms) - len(samples) * BLOCK_S - LOOKAHEAD_S
        with suppress(queue.Full):
            for index, block in enumerate(samples):
                self._blocks.put_nowait((began_s + index * BLOCK_S, block))

    def read(self) -> tuple[float, np.ndarray]:
        with suppress(queue.Empty):
            while True:
                time_s, block = self._blocks.get(timeout=STALL_S)
                if time_s > perf_counter() - OLDEST_S:  # or it has waited since before the call
                    return time_s, block
        return perf_counter() - STALL_S, SILENCE

    def close(self) -> None:
        """It lasts as long as its seat."""


class PageScreen:
    """A screen that a page shares, as VP8."""

    def __init__(self) -> None:
        self._decoder = av.CodecContext.create("vp8", "r")
        self._decoder.options = {"max_pixels": str(2 * MAX_PIXELS)}
        self._frames: queue.Queue[bytes] = queue.Queue(MOST_WAITING)
        self._pixels: np.ndarray = np.zeros((90, 160, 3), np.uint8)
        self.closed = threading.Event()
        threading.Thread(target=self._decode, name="page's screen", daemon=True).start()

    def take(self, frame: bytes) -> None:
        try:
            self._frames.put_nowait(frame)
        except queue.Full:
            self.close()

    def grab(self) -> np.ndarray:
        if self.closed.is_set():
            raise VisavisError("the host cannot decode this screen, or not quickly enough")
        return self._pixels

    def close(self) -> None:
        self.closed.set()

    def _decode(self) -> None:
        with suppress(av.FFmpegError):
            while not self.closed.is_set():
                with suppress(queue.Empty):
                    for picture in self._decoder.decode(av.Packet(self._frames.get(timeout=STALL_S) or b"\0")):
                        self._pixels = steadied(self._pixels, picture.to_ndarray(format="rgb24"))
        self.close()


def steadied(held: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Take only the cells that have really changed. A call sends any other again, and blurred until it is still."""
    if held.shape != new.shape:
        return new
    height, width = new.shape[:2]
    off = cv2.copyMakeBorder(cv2.absdiff(held, new), 0, -height % CELL, 0, -width % CELL, cv2.BORDER_CONSTANT)
    squares = cv2.multiply(off, off, dtype=cv2.CV_16U)
    changed = cv2.resize(squares, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA).max(2) > NOISE_LEVELS**2
    return cv2.copyTo(new, changed.repeat(CELL, 0).repeat(CELL, 1)[:height, :width].astype(np.uint8), held.copy())
