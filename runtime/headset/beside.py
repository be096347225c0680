"""Lays out a headset's pictures, and puts them beside what is drawn."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from ..options import Size

_BEHIND = 27
_CELL_PX, _GAP_PX = 192, 4


def as_a_face(pictures: Sequence[np.ndarray | None]) -> np.ndarray:
    """One grey picture: the eyes as someone facing the wearer sees them, and the mouth below."""
    sheet = np.full((3 * _CELL_PX, 2 * _CELL_PX), _BEHIND, np.uint8)
    for picture, (top, left, cells) in zip(pictures, ((0, _CELL_PX, 1), (0, 0, 1), (_CELL_PX, 0, 2)), strict=True):
        if picture is not None:
            side = cells * _CELL_PX - 2 * _GAP_PX
            sheet[top + _GAP_PX :, left + _GAP_PX :][:side, :side] = cv2.resize(picture, (side, side))
    return sheet


def with_input(sheet: np.ndarray, size: Size, draw: Callable[[Size], np.ndarray]) -> np.ndarray:
    """An RGB picture of `size`, with the grey `sheet` at its left and what `draw` gives in the rest."""
    zoom = min(0.4 * size[0] / sheet.shape[1], size[1] / sheet.shape[0])
    height, width = (max(int(side * zoom), 1) for side in sheet.shape)
    strip = np.full((size[1], width), _BEHIND, np.uint8)
    strip[(size[1] - height) // 2 :][:height] = cv2.resize(sheet, (width, height), interpolation=cv2.INTER_AREA)
    return np.hstack([cv2.cvtColor(strip, cv2.COLOR_GRAY2RGB), draw((size[0] - width, size[1]))])
