"""The weighted average of unwrapped frames."""

import cv2
import numpy as np

from ..scene.mesh import smoothstep

_SQUARENESS = np.linspace(0, 1, 256, dtype=np.float32) ** 4


class Average:
    """Accumulates unwrapped frames. Each texel leans on the frames that saw it most squarely."""

    def __init__(self, size: int) -> None:
        self._sums = np.zeros((size, size, 4), np.float32)
        self._weights, self._sightings = np.zeros((2, size, size), np.float32)
        self._frames = 0

    def add(self, unwrapped: np.ndarray) -> None:
        cosine = cv2.extractChannel(unwrapped, 3)
        weight = cv2.LUT(cosine, _SQUARENESS)
        cv2.accumulateProduct(unwrapped.astype(np.float32), cv2.merge([weight] * 4), self._sums)
        self._weights += weight
        self._sightings += cosine > 12
        self._frames += 1

    def result(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each texel's colour, the cosine at which it was seen, and whether enough frames saw it, from 0 to 1."""
        means = self._sums / np.maximum(self._weights, 1e-12)[..., None]
        enough = smoothstep(0.5, min(1.5 + 0.02 * self._frames, self._frames), self._sightings)
        return means[..., :3], means[..., 3] / 255, enough.astype(np.float32)
