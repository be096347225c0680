"""Single pictures from a headset's cameras: decoding one, and cutting out the square that the encoder reads."""

import io
import math
from typing import Annotated

import cv2
import msgspec
import numpy as np
from PIL import Image

MAX_SIDE_PX = 4096
LEAST_CROP = 0.1


def decode_grey(data: bytes, formats: tuple[str, ...]) -> np.ndarray | None:
    return decode_picture(data, formats, "L")


def decode_picture(data: bytes, formats: tuple[str, ...], mode: str) -> np.ndarray | None:
    """The picture, uint8 in Pillow's `mode`; None if it is damaged, too large or in another format."""
    try:
        with Image.open(io.BytesIO(data), formats=formats) as picture:
            return np.asarray(picture.convert(mode)) if max(picture.size) <= MAX_SIDE_PX else None
    except (OSError, ValueError, SyntaxError, RuntimeError, Image.DecompressionBombError):
        return None


class Crop(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A square of a camera's picture that shows the eye or mouth upright, as someone facing the wearer sees it."""

    x: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5  # of the centre, as shares of the picture
    y: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5
    size: Annotated[float, msgspec.Meta(ge=LEAST_CROP, le=1.5)] = 1.0  # as a share of the shorter side
    degrees: Annotated[float, msgspec.Meta(ge=-180, le=180)] = 0.0  # that the picture is turned, clockwise
    flip: bool = False  # left to right, after turning

    def axes(self, width: int, height: int) -> np.ndarray:
        """The (2, 3) matrix from the square, which spans -1 to 1, to a picture's pixels."""
        half, angle = self.size * min(width, height) / 2, math.radians(self.degrees)
        cos, sin, across = half * math.cos(angle), half * math.sin(angle), -1 if self.flip else 1
        return np.array([[across * cos, sin, self.x * width], [-across * sin, cos, self.y * height]])

    def cut(self, image: np.ndarray, side_px: int) -> np.ndarray:
        """(side_px, side_px) uint8, from a grey or RGB picture."""
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        while self.size * min(grey.shape) > 2 * side_px:  # or lashes and noise would shimmer
            grey = cv2.resize(grey, (grey.shape[1] // 2, grey.shape[0] // 2), interpolation=cv2.INTER_AREA)
        place = self.axes(*grey.shape[::-1])
        place[:, 2] += place[:, :2].sum(1) * (1 / side_px - 1) - 0.5
        place[:, :2] *= 2 / side_px
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(grey, place, (side_px, side_px), None, flags, cv2.BORDER_REPLICATE)
