"""What is behind the people: a colour, a picture, or nothing."""

import os
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from ...scene.errors import VisavisError
from ..options import TRANSPARENT

_BLEED_PX = 9


def open_background(name: str) -> tuple[float, ...] | np.ndarray:
    """Read `--background`: an RGBA colour from 0 to 1, or a (height, width, 3) uint8 picture."""
    from PIL import ImageColor

    from ...capture.video.photos import load_still

    if name == TRANSPARENT:
        return 0.0, 0.0, 0.0, 0.0
    if os.path.isfile(name):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return cv2.cvtColor(cv2.cvtColor(load_still(Path(name)), cv2.COLOR_RGBA2mRGBA), cv2.COLOR_RGBA2RGB)
    # A shell takes a bare # for a comment, so it may be left out. CSS's own green is too dark to key.
    for spelling in ("#00b140" if name.strip().lower() == "green" else name.strip(), f"#{name}"):
        with suppress(ValueError):
            return *(min(level / 255, 1) for level in ImageColor.getrgb(spelling)[:3]), 1.0
    raise VisavisError(f"background {name}: neither a file, nor a colour such as green or 203040, nor {TRANSPARENT}")


def straightened(picture: np.ndarray) -> np.ndarray:
    """An RGBA picture whose colours are no longer multiplied by its alpha, as files keep it.

    The edge's colours spread into the clear pixels beside it, or a program that scales it would mix in their black.
    """
    straight, clear = cv2.cvtColor(picture, cv2.COLOR_mRGBA2RGBA), picture[..., 3] == 0
    square = np.ones((_BLEED_PX, _BLEED_PX), np.uint8)
    rows, columns = np.nonzero(clear & (cv2.dilate(picture[..., 3], square) > 0))
    sums = cv2.boxFilter(picture, cv2.CV_16U, square.shape, normalize=False, borderType=cv2.BORDER_CONSTANT)[
        rows, columns
    ]
    straight[rows, columns, :3] = (255.0 * sums[:, :3] / sums[:, 3:]).clip(0, 255)
    return straight
