"""Writes what is drawn: a screenshot, the last frame as .png, or every frame as a video."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from time import strftime

import cv2
import numpy as np

from ...capture.audio.blocks import Blocks
from ...scene.storage.files import free_path, write_file, written_whole

# Takes a time, any RGB or RGBA picture, and the sound since the last. The first call says whether there is sound.
WritePicture = Callable[[float, np.ndarray | None, Blocks | None], None]


def pictures_to(
    path: Path, kind: str, fps: float, on_earlier: Callable[[Path], object] | None = None
) -> AbstractContextManager[WritePicture]:
    """Open a file of the suffix `kind` for pictures. `on_earlier` is as for `video_to`."""
    if kind == ".png":
        return _last_to(path)
    from .video import video_to

    return video_to(path, kind, fps, on_earlier)


def save_screenshot(picture: np.ndarray, folder: Path) -> Path:
    """Write `picture` in `folder`, under a name that no file has."""
    write_file(path := free_path(folder / strftime("visavis-%Y%m%d-%H%M%S.png")), _png(picture))
    return path


@contextmanager
def _last_to(path: Path) -> Iterator[WritePicture]:
    last: list[np.ndarray] = []

    def keep(time_s: float, picture: np.ndarray | None, sound: Blocks | None = None) -> None:
        last[:] = last if picture is None else [picture]

    with written_whole(path) as scratch:
        yield keep
        scratch.write_bytes(_png(last[0]))


def _png(picture: np.ndarray) -> bytes:
    order = cv2.COLOR_RGB2BGR if picture.shape[2] == 3 else cv2.COLOR_RGBA2BGRA
    return cv2.imencode(".png", cv2.cvtColor(picture, order))[1].tobytes()
