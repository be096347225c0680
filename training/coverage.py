"""Which turns and expressions a source has shown."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ..models.face.calibration import openings
from ..scene.landmarks import BROWS, EYE_CORNERS, IRISES, OUTER_LIPS
from .keyframe import Sight

_TURN_DEG, _NOD_DEG = 35.0, 12.0
_FACING_DEG = 18.0  # farther round, a turn passes for an expression
_MEMORY = 900  # frames
_LIP_CORNERS = OUTER_LIPS[[10, 0]]
_PARTED_MM, _OPEN_MM, _USUAL_WIDTH_MM, _JITTER_MM = 3.0, 10.0, 53.0, 0.5


class _Measures(NamedTuple):
    left_deg: float
    up_deg: float
    gaze_mm: float
    lids_mm: float  # of the eye that is more open
    lips_mm: float
    width_mm: float  # of the mouth, unless it is so open as to be narrow for that reason
    grin_mm: float  # its width while the lips are apart
    brows_mm: float

    @staticmethod
    def of(sight: Sight) -> "_Measures":
        points = 1000 * sight.aligned
        eyes, gaps = points[EYE_CORNERS].mean((0, 1)), openings(points)
        gaze, brows = points[IRISES[:, 0], 0].mean() - eyes[0], points[BROWS, 1].mean() - eyes[1]
        width, (left, up) = np.ptp(points[_LIP_CORNERS, 0]), -np.degrees(np.arcsin(sight.view[:2]))
        grin, width = width * (gaps[2] > _PARTED_MM), width if gaps[2] < _OPEN_MM else _USUAL_WIDTH_MM
        return _Measures(left, up, gaze, gaps[:2].max(), gaps[2], width, grin, brows)


class Coverage:
    """Faces differ, and so do the heights of cameras, so most things are measured from the person's own median."""

    def __init__(self) -> None:
        self._recent: deque[_Measures] = deque(maxlen=3)  # their median passes over one wild frame
        self._history = np.zeros((_MEMORY, len(_Measures._fields)))
        self._low, self._high = np.full((2, len(_Measures._fields)), np.nan)
        self._count, self._spoken_mm, self._relaxed = 0, 0.0, 0

    def add(self, sight: Sight) -> None:
        now = _Measures.of(sight)
        before = self._recent[-1] if self._recent else now
        self._recent.append(now)
        self._history[self._count % _MEMORY], self._count = now, self._count + 1
        steady = np.median(self._recent, axis=0)
        if abs(now.left_deg) > _FACING_DEG:
            steady[2:] = np.nan
        else:
            self._spoken_mm += max(abs(now.lips_mm - before.lips_mm) - _JITTER_MM, 0)
            self._relaxed += bool(now.lips_mm < _PARTED_MM and now.width_mm < _USUAL_WIDTH_MM + 8)
        self._low, self._high = np.fmin(self._low, steady), np.fmax(self._high, steady)

    def turn(self) -> tuple[float, float]:
        """How far left and up the head is now, as shares of what is asked."""
        now = self._recent[-1]
        return float(now.left_deg / _TURN_DEG), float((now.up_deg - self._usual().up_deg) / _NOD_DEG)

    def covered(self) -> dict[str, float]:
        usual, low, high = self._usual(), _Measures(*self._low), _Measures(*self._high)
        width_mm = min(usual.width_mm, _USUAL_WIDTH_MM)  # some smile all through a video
        shares = {
            "Relaxed": self._relaxed / 20,
            "Left": high.left_deg / _TURN_DEG,
            "Right": -low.left_deg / _TURN_DEG,
            "Up": (high.up_deg - usual.up_deg) / _NOD_DEG,
            "Down": (usual.up_deg - low.up_deg) / _NOD_DEG,
            "Glances": (high.gaze_mm - low.gaze_mm) / 7,
            "Shut eyes": (1 - low.lids_mm / max(usual.lids_mm, 1)) / 0.7,
            "Speech": self._spoken_mm / 150,
            "Smile": (high.grin_mm - width_mm) / 8,
            "Open mouth": high.lips_mm / 20,
            "Raised brows": (high.brows_mm - usual.brows_mm) / 3,
            "Pursed lips": (width_mm - low.width_mm) / 5,
        }
        return dict(zip(shares, np.nan_to_num(list(shares.values())).clip(0, 1).tolist(), strict=True))

    def _usual(self) -> _Measures:
        return _Measures(*np.median(self._history[: max(self._count, 1)], axis=0))
