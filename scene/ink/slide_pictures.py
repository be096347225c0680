"""The picture of a slide that has been drawn on, as it is kept beside its ink: a JPEG."""

import io

import numpy as np
from PIL import Image

from ..errors import VisavisError, refusing
from .stroke import BOARD_SIZE_M

MAX_SLIDE_SIDE = 4096


def sheet_size_m(width: int, height: int) -> np.ndarray:
    """A slide's size on the board, (2,)."""
    return np.array([width, height]) * (BOARD_SIZE_M / (width, height)).min()


def jpeg_of(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=88, subsampling=0)
    return file.getvalue()


def jpeg_size(data: bytes) -> tuple[int, int]:
    """Its width and height. Raises VisavisError unless it is one that `jpeg_of` could have made."""
    errors = OSError, ValueError, Image.DecompressionBombError, Image.DecompressionBombWarning
    with refusing("a slide's picture is damaged", *errors), Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
        if max(image.size) > MAX_SLIDE_SIDE or image.mode != "RGB":
            raise VisavisError(f"a slide's picture must be RGB, and at most {MAX_SLIDE_SIDE:,} px a side")
        return image.size


def jpeg_pixels(data: bytes) -> np.ndarray | None:
    """The pixels of a picture that `jpeg_size` has passed, or None if they are damaged."""
    try:
        return np.asarray(Image.open(io.BytesIO(data), formats=["JPEG"]))
    except OSError:
        return None
