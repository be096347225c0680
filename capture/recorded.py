"""Sources with an end: video files, here or on a server."""

import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from ..scene.errors import VisavisError
from ..scene.observation import Frame
from .source import Source
from .video import Video


def open_file(path: Path) -> Video:
    try:
        status = path.stat()
    except (OSError, ValueError) as error:
        raise VisavisError(f"{path}: cannot read: {getattr(error, 'strerror', error)}") from error
    if not stat.S_ISREG(status.st_mode):
        raise VisavisError(f"{path}: not a file")
    if not status.st_size:
        raise VisavisError(f"{path}: the file is empty")
    # The prefix keeps a colon in the name from choosing a protocol, and the list binds whatever a playlist names.
    return Video(f"file:{path.absolute()}", str(path), {"protocol_whitelist": "file", "pattern_type": "none"})


def timed(pictures: Iterable[tuple[float | None, np.ndarray]], fps: float) -> Iterator[Frame]:
    """Frames that start at 0 and keep the stamps' gaps. A stamp that is missing, repeats or goes back is a step on."""
    time_s, last_stamp = 0.0, None
    for index, (stamp, image) in enumerate(pictures):
        if index:
            gap_s = 0.0 if stamp is None or last_stamp is None else stamp - last_stamp
            time_s += gap_s if gap_s > 1e-6 else 1 / fps
        last_stamp = stamp
        yield Frame(time_s, image)


class RecordedSource(Source):
    live = False

    def __init__(self, video: Video, reopen: Callable[[], Video]) -> None:
        self.name, self.fps, self.frame_count = video.name, video.fps, video.frame_count
        self._video, self._reopen = video, reopen
        self._unread, self._closed = True, False

    def frames(self) -> Iterator[Frame]:
        if self._closed:
            return
        video = self._video if self._unread else self._reopen()
        self._video, self._unread = video, False
        with closing(video):
            for frame in timed(video.pictures(), self.fps):
                yield frame
                if self._closed:
                    return

    def close(self) -> None:
        self._closed = True
        self._video.close()
