"""The fine pattern of guessed hair and skin. It is tied to places on the head, so the atlas's seams do not show."""

import cv2
import numpy as np

from ...scene.mesh import smoothstep
from .zones import AXIS_Z_M

_AROUND, _DOWN = 1024, 768  # cells of the pattern, which is wrapped round the head
_CELL_M = 0.0006
_SWEEP_M = 0.06  # hair falls back and down from a point over the forehead


def head_places(points: np.ndarray) -> np.ndarray:
    """For `points`, (rows, columns, 3): how far round the head and how far down from the crown, in cells."""
    x, y, z = cv2.split(points)
    out_m, angles = cv2.cartToPolar(AXIS_Z_M + _SWEEP_M * smoothstep(-0.05, 0.13, y) - z, x)
    return np.dstack([angles * (_AROUND / 2 / np.pi), (0.6 * out_m + 0.15 - y) / _CELL_M])


def strands(places: np.ndarray, length_m: float, finest_m: float) -> np.ndarray:
    """Unit noise in locks and strands about `length_m` long, which wave more the shorter they are."""
    rng, pattern = np.random.default_rng(0), np.zeros((_DOWN, _AROUND), np.float32)
    for width_m, share in ((0.0012, 0.8), (0.0028, 0.8), (0.007, 0.55), (0.02, 0.3)):
        share *= min(1, width_m / finest_m)
        pattern += share * _octave(rng, width_m, max(width_m, length_m * (width_m / 0.0028) ** 0.4))
    wave = _octave(rng, 0.022, 0.012 + 0.9 * length_m) * (0.0022 / _CELL_M)
    return _wrapped(pattern / pattern.std(), places + _wrapped(wave, places)[..., None] * np.array([1, 0], np.float32))


def pores(places: np.ndarray, finest_m: float) -> np.ndarray:
    """Unit noise with no direction."""
    rng = np.random.default_rng(1)
    pattern = sum(
        share * _octave(rng, size * finest_m, size * finest_m) for size, share in ((1, 1), (2.5, 0.5), (8, 0.3))
    )
    return _wrapped(pattern / np.std(pattern), places)


def _octave(rng: np.random.Generator, width_m: float, length_m: float) -> np.ndarray:
    rows, columns = (
        max(3, round(cells * _CELL_M / size_m)) for cells, size_m in ((_DOWN, length_m), (_AROUND, width_m))
    )
    coarse = rng.standard_normal((rows, columns), np.float32)
    cells = np.meshgrid(
        np.arange(_AROUND, dtype=np.float32) * (columns / _AROUND), np.arange(_DOWN, dtype=np.float32) * (rows / _DOWN)
    )
    # Neighbouring strands begin at different heights, or their ends would line up in bands.
    starts = cv2.resize(rng.random((1, columns), np.float32), (_AROUND, 1)) * (length_m > 1.5 * width_m)
    return _wrapped(coarse, cv2.merge([cells[0], cells[1] + starts]))


def _wrapped(pattern: np.ndarray, places: np.ndarray) -> np.ndarray:
    return cv2.remap(pattern, places, None, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)
