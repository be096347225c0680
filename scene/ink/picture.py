"""Ink as a picture, seen from its front. It needs no OpenGL."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from .lettering import spelled_out
from .stroke import Ink, Stroke, bounds, facing_front, paper_for

LONG_SIDE_PX, MARGIN = 1600, 0.04
SUPERSAMPLING, _SHIFT = 3, 4


def ink_picture(strokes: Sequence[Stroke], size: tuple[int, int] | None = None) -> np.ndarray:
    """Draw strokes to a (height, width, 3) uint8 RGB picture. With no `size` it has the ink's aspect ratio."""
    strokes = facing_front(spelled_out(Ink(strokes)).strokes)
    low, high = bounds(strokes)[:, :2]
    extent = high - low + 2 * MARGIN * ((high - low).max() or 1)
    width, height = size or np.ceil(extent * LONG_SIDE_PX / extent.max() - 1e-6).astype(int).tolist()
    large = np.array([width, height]) * SUPERSAMPLING
    row = np.full((1, large[0], 3), paper_for(strokes)[:3], np.uint8)  # NumPy fills by threes ten times as slowly
    picture, scale = row.repeat(large[1], 0), (large / extent).min()
    for stroke in strokes:
        pixels = (stroke.points[:, :2] - (low + high) / 2) * (scale, -scale) + large / 2 - 0.5
        widths = np.maximum(stroke.widths_m * scale, SUPERSAMPLING)
        left, top = corner = (pixels.min(axis=0) - widths.max()).clip(0).astype(int)
        right, bottom = (pixels.max(axis=0) + widths.max()).astype(int) + 1
        patch, opacity = picture[top:bottom, left:right], stroke.colour[3] / 255
        painted = patch if opacity == 1 else patch.copy()
        _paint(painted, ((pixels - corner) * 2**_SHIFT).round().astype(np.int32), widths, stroke)
        if painted is not patch:
            patch[:] = cv2.addWeighted(painted, opacity, patch, 1 - opacity, 0)
    return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)


def png_bytes(ink: Ink) -> bytes:
    return cv2.imencode(".png", ink_picture(ink.strokes)[..., ::-1])[1].tobytes()


def _paint(picture: np.ndarray, pixels: np.ndarray, widths: np.ndarray, stroke: Stroke) -> None:
    if stroke.rings:
        cv2.fillPoly(picture, np.split(pixels, stroke.rings[:-1]), stroke.colour[:3], shift=_SHIFT)
        return
    pixels, steps = np.vstack([pixels, pixels[-1:]]), ((widths + np.r_[widths[1:], widths[-1]]) / 2).round().astype(int)
    for start, end in pairwise([0, *np.flatnonzero(np.diff(steps)) + 1, len(steps)]):
        cv2.polylines(picture, [pixels[start : end + 1]], False, stroke.colour[:3], int(steps[start]), shift=_SHIFT)
