"""A headset's cameras together (left eye, right eye and mouth, or any of them), their frames matched in time."""

import heapq
import math
import os
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

import numpy as np

from ...scene.errors import VisavisError
from ...scene.observation import Frame
from ..sources import open_source
from ..video.live import CLOSE_WAIT_S, IDLE_S, STALL_S, Source
from .pictures import open_board

Pictures = tuple[np.ndarray | None, ...]  # one for each camera, with None for any that is absent or has failed

STALE_S = 0.25
PATIENCE_S = 0.02  # how long a live frame waits for the other cameras'
CAMERAS = ("left eye", "right eye", "mouth")


class FrameMatcher:
    """Holds each camera's newest frame, and says when a matching set is ready."""

    def __init__(self, count: int) -> None:
        self._images: list[np.ndarray | None] = [None] * count
        self._times_s, self._taken_s = [-math.inf] * count, [-math.inf] * count
        self._waiting_since_s = math.inf

    def add(self, camera: int, time_s: float, image: np.ndarray) -> None:
        self._images[camera], self._times_s[camera] = image, time_s
        self._waiting_since_s = min(self._waiting_since_s, time_s)

    def due_s(self) -> float:
        """When to `take`: once every working camera has a new frame, or one has waited long enough."""
        since_s = self._waiting_since_s
        awaited = (now == taken > since_s - STALE_S for now, taken in zip(self._times_s, self._taken_s, strict=True))
        return since_s + PATIENCE_S * any(awaited)

    def take(self, time_s: float) -> Pictures:
        self._taken_s, self._waiting_since_s = self._times_s.copy(), math.inf
        newest = zip(self._images, self._times_s, strict=True)
        return tuple(image if time_s - at_s < STALE_S else None for image, at_s in newest)


def matched(recordings: Sequence[Iterable[Frame | None]], fps: float) -> Iterator[tuple[float, Pictures]]:
    """Merge recordings by time. Frames under half a period apart go together; a slower camera's last is repeated."""

    def tagged(camera: int) -> Iterator[tuple[float, int, np.ndarray]]:
        return ((frame.time_s, camera, frame.image) for frame in recordings[camera] if frame)

    matcher, opened_s = FrameMatcher(len(recordings)), None
    for time_s, camera, image in heapq.merge(*map(tagged, range(len(recordings))), key=lambda each: each[:2]):
        if opened_s is not None and time_s - opened_s >= 0.5 / fps:
            yield opened_s, matcher.take(opened_s)
            opened_s = None
        opened_s = time_s if opened_s is None else opened_s
        matcher.add(camera, time_s, image)
    if opened_s is not None:
        yield opened_s, matcher.take(opened_s)


def open_headset_camera(spec: str) -> Source:
    """Open a serial port, a board's bare address as its own app shows it, or anything `open_source` takes."""
    serial = spec.startswith("/dev/") and re.match(r"/dev/(tty.|cu\.|pts/|serial/)", os.path.realpath(spec))
    if serial or re.fullmatch(r"(?i)com[0-9]{1,3}", spec):
        return open_board(spec)
    if re.fullmatch(r"([0-9]{1,3}(\.[0-9]{1,3}){3}|[\w-]+\.local)(:[0-9]{1,5})?/?", spec) and not Path(spec).exists():
        return open_source(f"http://{spec}")
    return open_source(spec)


class HeadsetCameras:
    """A headset's cameras as one source. If any is live, a file among them loops in real time."""

    def __init__(self, sources: Sequence[Source | None], files: Sequence[Path]) -> None:
        self._sources, self.files = sources, list(files)
        self.names = [source.name if source else None for source in sources]
        self.live = any(source.live for source in sources if source)
        self.fps = max(source.fps for source in sources if source)
        self._matcher = FrameMatcher(len(sources))
        self._changed, self._closed = threading.Condition(), threading.Event()
        self._failure: Exception | None = None
        self._readers: list[threading.Thread] = []

    @staticmethod
    def of(specs: Sequence[str | None]) -> "HeadsetCameras":
        """Open the left eye, right eye and mouth cameras that `specs` name. None means that one is absent."""
        if all(spec is None for spec in specs):
            raise VisavisError(f"a headset needs at least one camera: {', '.join(CAMERAS)}")
        with ExitStack() as opened:
            sources = [None if spec is None else opened.enter_context(open_headset_camera(spec)) for spec in specs]
            opened.pop_all()
        files = [Path(spec) for spec, source in zip(specs, sources, strict=True) if spec and source and not source.live]
        return HeadsetCameras(sources, files)

    def frames(self) -> Iterator[tuple[float, Pictures]]:
        """Each time, from 0, with every camera's picture. While all are down, it yields Nones at 10 Hz."""
        if not self.live:
            yield from matched([source.frames() if source else () for source in self._sources], self.fps)
            return
        if not self._readers:
            present = [(camera, source) for camera, source in enumerate(self._sources) if source]
            self._readers = [threading.Thread(target=self._read, args=each, daemon=True) for each in present]
            for reader in self._readers:
                reader.start()
        started_s, pause_s = perf_counter(), STALL_S
        while not self._closed.is_set():
            with self._changed:
                latest_s = perf_counter() + pause_s
                while (wait_s := min(self._matcher.due_s(), latest_s) - perf_counter()) > 0:
                    self._changed.wait(wait_s)
                now_s = perf_counter()
                pictures = self._matcher.take(now_s)
            if self._failure:
                raise self._failure
            pause_s = IDLE_S if all(picture is None for picture in pictures) else STALL_S
            yield now_s - started_s, pictures

    def close(self) -> None:
        self._closed.set()
        for reader in self._readers:
            reader.join(CLOSE_WAIT_S)
        for source in filter(None, self._sources):
            source.close()

    def _read(self, camera: int, source: Source) -> None:
        try:
            for frame in source.frames() if source.live else self._in_real_time(source):
                if self._closed.is_set():
                    return
                if frame:
                    with self._changed:
                        self._matcher.add(camera, perf_counter(), frame.image)
                        self._changed.notify()
        except Exception as error:  # a live source rides out its own outages, so this is a damaged file or a fault
            self._failure = error

    def _in_real_time(self, source: Source) -> Iterator[Frame]:
        while True:
            started_s = perf_counter() + 1 / source.fps
            for frame in filter(None, source.frames()):
                self._closed.wait(started_s + frame.time_s - perf_counter())
                yield frame
            if self._closed.is_set():
                return
