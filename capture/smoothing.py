"""Smoothing that holds landmarks still at rest and lets any real movement straight through."""

import numpy as np

from ..scene.landmarks import EYE_RIMS, IRISES, LIP_RIM, OUTER_LIPS
from ..scene.observation import LANDMARK_COUNT
from ..scene.smoothing import left_behind

LEFT_EYE, RIGHT_EYE = np.c_[EYE_RIMS, IRISES]
LIPS = np.r_[OUTER_LIPS, LIP_RIM]
NOISE = 0.005  # the gap at which the rate has doubled, as a share of the landmarks' RMS distance from their centre
NOISE_PX = 0.2  # what the camera's pixels add to that; it matters for a far face

# Parts that move by themselves. A landmark's gap is pooled with its part's, which tells movement from noise sooner.
_PART = np.zeros(LANDMARK_COUNT, np.intp)
_PART[RIGHT_EYE], _PART[LEFT_EYE], _PART[LIPS] = 1, 2, 3
_PART_SIZE = np.bincount(_PART)
_IN_PICTURE, _MEAN = np.array([1, 1, 0], np.float32), np.full(LANDMARK_COUNT, 1 / LANDMARK_COUNT, np.float32)


class LandmarkSmoother:
    def __init__(self) -> None:
        self._held: np.ndarray | None = None
        self._time_s = 0.0

    def update(self, time_s: float, landmarks: np.ndarray | None) -> np.ndarray | None:
        """The smoothed (478, 3) landmarks at `time_s`. After None, or a step back in time, it starts afresh."""
        step_s, self._time_s = time_s - self._time_s, time_s
        if landmarks is None or self._held is None or step_s <= 0:
            self._held = landmarks
            return landmarks
        gap = landmarks - self._held
        noise_squared = NOISE**2 * _spread_squared(landmarks) + NOISE_PX**2
        own = (gap * gap) @ _IN_PICTURE / noise_squared
        pooled = (own + (np.bincount(_PART, own) / _PART_SIZE)[_PART]) / 2
        self._held = landmarks - gap * left_behind(step_s, pooled)[:, None].astype(np.float32)
        return self._held


def _spread_squared(landmarks: np.ndarray) -> float:
    apart = landmarks - _MEAN @ landmarks
    return float(_MEAN @ (apart * apart) @ _IN_PICTURE)
