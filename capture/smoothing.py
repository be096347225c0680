"""Smoothing that holds landmarks still at rest and lets any real movement straight through.

Each landmark chases its measurement at a rate that climbs steeply with the gap between the two. A filter that goes
by speed needs a few frames to notice a blink; the gap shows it in the first, and keeps the error within the noise.
"""

import numpy as np

from ..scene.observation import LANDMARK_COUNT

RIGHT_EYE = [33, 7, 163, 144, 145, 153, 154, 155, 133, 173, 157, 158, 159, 160, 161, 246, *range(468, 473)]
LEFT_EYE = [263, 249, 390, 373, 374, 380, 381, 382, 362, 398, 384, 385, 386, 387, 388, 466, *range(473, 478)]
LIPS = [
    61, 146, 91, 181, 84, 17, 314, 405, 321, 375, 291, 409, 270, 269, 267, 0, 37, 39, 40, 185,
    78, 95, 88, 178, 87, 14, 317, 402, 318, 324, 308, 415, 310, 311, 312, 13, 82, 81, 80, 191,
]  # fmt: skip
REST_RATE_PER_S = 3.0
NOISE = 0.005  # the gap at which the rate has doubled, as a share of the landmarks' RMS distance from their centre
NOISE_PX = 0.2  # what the camera's pixels add to that; it matters for a far face

# Parts that move by themselves. A landmark's gap is pooled with its part's, which tells movement from noise sooner.
_PART = np.zeros(LANDMARK_COUNT, np.intp)
_PART[RIGHT_EYE], _PART[LEFT_EYE], _PART[LIPS] = 1, 2, 3
_PART_SIZE = np.bincount(_PART)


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
        noise_squared = NOISE**2 * (landmarks[:, 0].var() + landmarks[:, 1].var()) + NOISE_PX**2
        own = (gap[:, 0] ** 2 + gap[:, 1] ** 2) / noise_squared
        pooled = (own + (np.bincount(_PART, own) / _PART_SIZE)[_PART]) / 2
        left_behind = np.exp(-step_s * REST_RATE_PER_S * (1 + pooled**2))
        self._held = landmarks - gap * left_behind[:, None].astype(np.float32)
        return self._held
