"""Hides the jump when a value starts to come from somewhere else."""

from collections.abc import Hashable

import numpy as np

from ...scene.rotations import from_vectors, to_vectors

_SHORTEST_S, _LONGEST_S = 0.12, 0.7


class Bridge:
    """Passes a value through with no lag. When its origin changes, the jump becomes a gap that closes smoothly."""

    def __init__(self) -> None:
        self.shown: np.ndarray | None = None
        self.left = 0.0  # the share of the gap that is still open
        self._origin: Hashable = None
        self._gap = np.zeros(3)
        self._left_s = self._length_s = 0.0

    def step(self, step_s: float, origin: Hashable, value: np.ndarray, speed: float) -> np.ndarray:
        """`speed` is the mean rate, in the value's units a second, at which a new gap closes."""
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


class TurnBridge(Bridge):
    """For rotations, (..., 3, 3)."""

    def _difference(self, shown: np.ndarray, value: np.ndarray) -> np.ndarray:
        return to_vectors(shown @ value.mT)

    def _shifted(self, value: np.ndarray, gap: np.ndarray) -> np.ndarray:
        return from_vectors(gap) @ value
