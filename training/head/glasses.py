"""Carries the arms of a pair of glasses on to the ears. From the front they are seen end on."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d, median_filter

from ...scene.mesh import smoothstep
from ..colours import shaded, tone_gap
from ..template.value import Part
from .seen import Seen

_STEP_M = 0.0005
_HINGE_Z_M, _EAR_Z_M, _EAR_Y_M = -0.02, -0.075, 0.004
_FAINTEST = 0.08  # wrinkles stand out less than this, and wire frames more


@dataclass(frozen=True, slots=True)
class _Line:
    contrast: float
    height_m: float
    width_m: float
    colour: np.ndarray


def with_arms(guess: np.ndarray, seen: Seen) -> np.ndarray:
    """`guess`, (size, size, 3), with the arms painted on if a bridge and a hinge were seen."""
    bridge = _line(seen, 0, (-0.01, 0.018))
    hinge = max((_line(seen, 0.06 * side, (-0.008, 0.014)) for side in (1, -1)), key=lambda line: line.contrast)
    if np.sqrt(bridge.contrast * hinge.contrast) < _FAINTEST or bridge.contrast < 0.75 * _FAINTEST:
        return guess
    x, y, z = cv2.split(seen.atlas.rest)
    above_m = y - np.interp(z, [_EAR_Z_M, _HINGE_Z_M], [_EAR_Y_M, hinge.height_m]).astype(np.float32)
    along = smoothstep(0.056, 0.062, np.abs(x)) * smoothstep(_EAR_Z_M - 0.004, _EAR_Z_M + 0.008, z)
    along *= (seen.atlas.part == Part.SKIN) * seen.atlas.from_vertices(1 - seen.ears)
    half_m = np.clip(0.35 * min(bridge.width_m, hinge.width_m), 0.0009, 0.003)
    arm, shadow = (
        along * smoothstep(half_m + soft_m, half_m - soft_m, np.abs(above_m + drop_m))
        for drop_m, soft_m in ((0, 0.0005), (0.0025, 0.002))
    )
    guess = shaded(guess, -0.12 * shadow)
    # A thin frame is mixed with the skin in the picture, and further from its colour than it looks.
    colour = max(bridge, hinge, key=lambda line: line.contrast).colour
    return guess + arm[..., None] * ((colour + 0.3 * (colour - seen.skin)).clip(0, 255) - guess)


def _line(seen: Seen, across_m: float, heights_m: tuple[float, float]) -> _Line:
    """The level line that stands out most in an upright strip of the face."""
    x, y, z = np.moveaxis(seen.atlas.rest, -1, 0)
    chosen = (np.abs(x - across_m) < 0.004) & (y > heights_m[0]) & (y < heights_m[1]) & (z > -0.04)
    chosen &= (seen.atlas.part == Part.SKIN) & seen.atlas.used
    rows, weights = ((y[chosen] - heights_m[0]) / _STEP_M).astype(int), seen.clear[chosen]
    if weights.sum() < 20:
        return _Line(0, 0, 0, seen.skin)
    sums = gaussian_filter1d([np.bincount(rows, values * weights) for values in (*seen.texels[chosen].T, 1)], 0.7)
    colours = (sums[:3] / (sums[3] + 1e-6)).T
    gaps = tone_gap(colours, median_filter(colours, (25, 1), mode="nearest")) * (sums[3] > 0.2 * sums[3].mean())
    row = gaps.argmax()
    return _Line(
        gaps[row], heights_m[0] + _STEP_M * (row + 0.5), _STEP_M * (gaps > 0.5 * gaps[row]).sum(), colours[row]
    )
