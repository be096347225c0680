"""Made-up fine structure for what was not filmed: noise that is wrapped round the person, and runs as hair does."""

import cv2
import numpy as np

from ...common.template import AXIS_Z_M

_AROUND, _DOWN = 1024, 768  # cells of the pattern
CELL_M = 0.0006


def head_places(points: np.ndarray) -> np.ndarray:
    """Where `points`, (rows, columns, 3), lie in the pattern. Its columns run back over the ears, then down."""
    x, y, z = cv2.split(points)
    ahead_m = (y - 0.02).clip(0) - 0.022 * np.sin(((0.02 - y) / 0.03).clip(0, np.pi))
    angles = cv2.phase(AXIS_Z_M + 1.1 * ahead_m - z, x)
    return np.dstack([angles * (_AROUND / 2 / np.pi), (0.15 - y + 0.6 * (AXIS_Z_M - z)) / CELL_M])


def noise(places: np.ndarray, across_m: float, along_m: float) -> np.ndarray:
    """Noise of unit variance at `places`, whose features have this size across the pattern's columns and along."""
    shape = max(3, round(_DOWN * CELL_M / along_m)), max(3, round(_AROUND * CELL_M / across_m))
    coarse = np.random.default_rng(shape).standard_normal(shape, np.float32)
    pattern = cv2.resize(coarse, (_AROUND, _DOWN), interpolation=cv2.INTER_CUBIC)
    return cv2.remap(pattern / np.std(pattern), places, None, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP)


def pores(places: np.ndarray, finest_m: float) -> np.ndarray:
    """Noise of about unit variance with no direction, for skin and cloth."""
    fine, middling, broad = (noise(places, size_m, size_m) for size_m in finest_m * np.array([1, 2.5, 8]))
    return 0.85 * fine + 0.45 * middling + 0.25 * broad


def strands(places: np.ndarray, length_m: float) -> tuple[np.ndarray, np.ndarray]:
    """Hairs of about this length, and the locks that they lie in. Each is of about unit variance."""
    waved = places + (2 * noise(places, 0.02, 0.04) + 0.8 * noise(places, 0.005, 0.015))[..., None]
    hairs = 0.8 * noise(waved, 0.0009, 0.5 * length_m) + 0.55 * noise(waved, 0.002, length_m)
    return hairs, 0.6 * noise(waved, 0.005, 1.5 * length_m) + 0.8 * noise(waved, 0.014, 2 * length_m)
