"""Writes what is drawn: the last frame as .png, or every frame as a video."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from time import strftime
from typing import ParamSpec, Protocol

import av
import cv2
import numpy as np

from ..scene.errors import VisavisError
from ..scene.files import failing_as, free_path, growing, written_whole
from .sound.tracks import Blocks
from .video import Video

_Given = ParamSpec("_Given")


class WritePicture(Protocol):
    def __call__(self, time_s: float, picture: np.ndarray | None, sound: Blocks | None = None) -> None:
        """Takes an RGB or RGBA picture, and the sound since the last. The first says whether there is any."""


@contextmanager
def pictures_to(
    path: Path, kind: str, fps: float, on_earlier: Callable[[Path], object] | None = None
) -> Iterator[WritePicture]:
    """Yield a function that takes each picture, for a file of the suffix `kind`. A killed video plays up to the cut.

    `on_earlier` is for a video that cannot be made again: it outlasts a failure too, and an earlier file is renamed.
    """
    if kind == ".png":
        last: list[np.ndarray] = []

        def keep(time_s: float, picture: np.ndarray | None, sound: Blocks | None = None) -> None:
            last[:] = last if picture is None else [picture]

        with written_whole(path) as scratch:
            yield keep
            scratch.write_bytes(_png(last[0]))
        return
    with growing(path, on_earlier) as file, failing_as(path, "cannot write"):
        video, finished = Video(file, kind, fps), False
        try:
            with one_behind(video.write) as write:
                yield write
            video.finish()
            finished = True
        except av.FFmpegError as error:
            raise VisavisError(f"{path}: cannot write: {error.strerror}") from error
        finally:
            video.close()
            if not (finished or (on_earlier and video.begun)):
                file.unlink()


@contextmanager
def one_behind(write: Callable[_Given, None]) -> Iterator[Callable[_Given, None]]:
    """Run `write` on another thread, so that one picture is encoded while the next is drawn."""
    with ThreadPoolExecutor(1, "encode") as thread:
        pending = thread.submit(lambda: None)

        def submit(*given: _Given.args, **named: _Given.kwargs) -> None:
            nonlocal pending
            pending.result()
            pending = thread.submit(write, *given, **named)

        yield submit
        pending.result()


def save_screenshot(picture: np.ndarray, folder: Path) -> Path:
    """Write `picture` in `folder`, under a name that no file has."""
    path = free_path(folder / strftime("visavis-%Y%m%d-%H%M%S.png"))
    with written_whole(path) as scratch:
        scratch.write_bytes(_png(picture))
    return path


def _png(picture: np.ndarray) -> bytes:
    return cv2.imencode(
        ".png", cv2.cvtColor(picture, cv2.COLOR_RGB2BGR if picture.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    )[1].tobytes()
