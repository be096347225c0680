"""A headset's cameras together: a left eye, a right eye and a mouth, or any of them."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from time import perf_counter

from ...scene.errors import VisavisError
from ...scene.observation import Frame
from ..live import IDLE_S, STALL_S
from ..source import Source
from ..sources import open_source
from .matching import Matcher, Pictures, matched
from .serial_board import open_board

CAMERAS = ("left eye", "right eye", "mouth")
_CLOSE_WAIT_S = 1.0


def open_headset_camera(spec: str) -> Source:
    """Whatever `open_source` takes, a serial port, or a board's bare address as its own app shows it."""
    if re.fullmatch(r"(?i)com[0-9]{1,3}", spec) or (
        spec.startswith("/dev/") and re.match(r"/dev/(tty.|cu\.|pts/|serial/)", os.path.realpath(spec))
    ):
        return open_board(spec)
    if re.fullmatch(r"([0-9]{1,3}(\.[0-9]{1,3}){3}|[\w-]+\.local)(:[0-9]{1,5})?/?", spec) and not Path(spec).exists():
        return open_source(f"http://{spec}")
    return open_source(spec)


class Rig:
    """It is live if any of its cameras is; a file among them then plays in real time, over and over."""

    def __init__(self, sources: Sequence[Source | None], files: Sequence[Path]) -> None:
        self._sources, self.files = sources, list(files)
        self.names = [source.name if source else None for source in sources]
        self.live = any(source.live for source in sources if source)
        self.fps = max(source.fps for source in sources if source)
        self._matcher, self._changed, self._closed = Matcher(len(sources)), threading.Condition(), threading.Event()
        self._failure: Exception | None = None
        self._readers: list[threading.Thread] = []

    @staticmethod
    def of(specs: Sequence[str | None]) -> "Rig":
        """Open each of CAMERAS that has a spec."""
        if all(spec is None for spec in specs):
            raise VisavisError(f"a headset needs at least one camera: {', '.join(CAMERAS)}")
        with ExitStack() as opened:
            sources = [None if spec is None else opened.enter_context(open_headset_camera(spec)) for spec in specs]
            opened.pop_all()
        return Rig(sources, [Path(spec) for spec, s in zip(specs, sources, strict=True) if spec and s and not s.live])

    def frames(self) -> Iterator[tuple[float, Pictures]]:
        """Times from 0, and the pictures then. While every live camera is down, all None about ten times a second."""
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
            reader.join(_CLOSE_WAIT_S)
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
