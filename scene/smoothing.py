"""Smoothing of noisy measurements, and inertialization, which hides the jump when a value changes its source.

The smoothing rate climbs steeply with the gap between the output and the measurement. A filter that adapts to speed,
such as the 1-euro filter, needs a few frames to notice a blink; the gap shows it in the first.
"""

import math
from collections.abc import Hashable

import numpy as np

from .pose import from_vectors, to_vectors

REST_RATE_PER_S = 3.0
_FORGOTTEN_S = 0.4
_SURELY_MOVED = 2.5  # in units of noise
_CARRIED_SHARE, _LONGEST_CARRY_S = 0.7, 0.1  # a movement may have stopped since
_SHORTEST_S, _LONGEST_S = 0.12, 0.7


def remaining_share(step_s: float, squared_gap: np.ndarray) -> np.ndarray:
    """The share of the gap to a measurement that smoothing leaves after `step_s`. The gap is in noise units."""
    return np.exp(-step_s * REST_RATE_PER_S * (1 + squared_gap**2))


class AdaptiveSmoother:
    """Smooths points for every frame from occasional measurements, and extrapolates them while they move."""

    def __init__(self, patience: float = 1.0, lag_s: float = 1e-6) -> None:
        """`patience` divides the smoothing rate. `lag_s` is the least time constant, even for a large jump."""
        self._patience, self._lag_s = patience, lag_s
        self._smoothed = self._measured = self._velocity = np.zeros(0)
        self._now_s, self._measured_s = 0.0, -np.inf

    def step(self, now_s: float, measured_s: float, points: np.ndarray, noise: float | np.ndarray) -> np.ndarray:
        """The smoothed points at `now_s`, given `points`, (..., k), that were measured at `measured_s`."""
        step_s, gap_s = now_s - self._now_s, measured_s - self._measured_s
        if not 0 <= gap_s < _FORGOTTEN_S or step_s < 0:
            self._smoothed, self._velocity, step_s = points, np.zeros_like(points), 0.0
        elif gap_s > 0:
            moved = _squared((points - self._measured) / noise) ** 2
            self._velocity = (points - self._measured) / gap_s * moved / (moved + _SURELY_MOVED**4)
        self._now_s, self._measured_s, self._measured = now_s, measured_s, points
        aim = points + self._velocity * _CARRIED_SHARE * min(now_s - measured_s, _LONGEST_CARRY_S)
        gap = aim - self._smoothed
        left = remaining_share(step_s / self._patience, _squared(gap / noise))
        self._smoothed = aim - gap * np.maximum(left, math.exp(-step_s / self._lag_s))
        return self._smoothed


def _squared(points: np.ndarray) -> np.ndarray:
    return np.vecdot(points, points)[..., None]


class Inertializer:
    """Passes a value through with no lag. When its source changes, the jump becomes an offset that fades out."""

    def __init__(self) -> None:
        self.shown: np.ndarray | None = None
        self.left = 0.0  # the share of the gap that is still open
        self._origin: Hashable = None
        self._gap = np.zeros(3)
        self._left_s = self._length_s = 0.0

    def step(self, step_s: float, origin: Hashable, value: np.ndarray, speed: float) -> np.ndarray:
        """The value to show. `origin` names its source; a new offset fades at about `speed` units a second."""
        if origin != self._origin and self.shown is not None:
            self._gap = self._difference(self.shown, value)
            length_s = float(np.linalg.norm(self._gap, axis=-1).max()) / speed
            self._left_s = self._length_s = min(max(length_s, _SHORTEST_S), _LONGEST_S)
        self._origin, self._left_s = origin, self._left_s - step_s
        share = self._left_s / self._length_s if self._left_s > 0 else 0.0
        self.left = share * share * (3 - 2 * share)
        self.shown = self._shifted(value, self.left * self._gap) if share else value.copy()
        return self.shown

    def _difference(self, shown: np.ndarray, value: np.ndarray) -> np.ndarray:
        return shown - value

    def _shifted(self, value: np.ndarray, gap: np.ndarray) -> np.ndarray:
        return value + gap


class RotationInertializer(Inertializer):
    """An `Inertializer` for rotations, (..., 3, 3)."""

    def _difference(self, shown: np.ndarray, value: np.ndarray) -> np.ndarray:
        return to_vectors(shown @ value.mT)

    def _shifted(self, value: np.ndarray, gap: np.ndarray) -> np.ndarray:
        return from_vectors(gap) @ value
