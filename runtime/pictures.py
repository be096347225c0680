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
from ..scene.files import free_path, written_whole
from .sound.tracks import Blocks
from .video import Video

_Given = ParamSpec("_Given")


class WritePicture(Protocol):
    def __call__(self, time_s: float, picture: np.ndarray | None, sound: Blocks | None = None) -> None:
        """Takes an RGB or RGBA picture, and the sound since the last. The first says whether there is any."""


@contextmanager
def pictures_to(path: Path, kind: str, fps: float) -> Iterator[WritePicture]:
    """Yield a function that takes each picture. `path` appears, as the suffix `kind` says, if the block succeeds."""
    with written_whole(path) as scratch:
        if kind == ".png":
            last: list[np.ndarray] = []

            def keep(time_s: float, picture: np.ndarray | None, sound: Blocks | None = None) -> None:
                last[:] = last if picture is None else [picture]

            yield keep
            scratch.write_bytes(_png(last[0]))
            return
        video = Video(scratch, kind, fps)
        try:
            with one_behind(video.write) as write:
                yield write
            video.finish()
        except av.FFmpegError as error:
            raise VisavisError(f"{path}: cannot write: {error.strerror}") from error
        finally:
            video.close()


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
