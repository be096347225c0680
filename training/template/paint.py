"""Plain colours for the parts that a video may never show: eyes, teeth, tongue and the inside of the mouth."""

import numpy as np

from ...scene.mesh import smoothstep
from . import parts
from .value import EYES, Part

# Where each tooth ends, in metres along the arch from its middle.
_UPPER_TEETH_M = np.array([0, 0.0086, 0.0153, 0.023, 0.030, 0.037, 0.047, 0.06])
_LOWER_TEETH_M = np.array([0, 0.0054, 0.0113, 0.018, 0.025, 0.032, 0.043, 0.06])
_HALF_ARCH_M = 0.051
_GUM = np.array([170, 92, 92])


def _mix(first: np.ndarray | tuple, second: np.ndarray | tuple, share: np.ndarray) -> np.ndarray:
    return np.asarray(first) + share[:, None] * np.subtract(second, first)


def default_colours(part: Part, points: np.ndarray) -> np.ndarray:
    """RGB, (n, 3) in 0..255 under white light, at the `points`, (n, 3), of one part of the resting template."""
    x, y, z = points.T
    if part in EYES:
        radius = np.hypot(np.abs(x) - parts.EYE_X_M, y) / parts.IRIS_RADIUS_M
        iris = _mix((14, 12, 12), (84, 62, 44), smoothstep(0.3, 0.42, radius) * smoothstep(1.15, 0.75, radius))
        return _mix(iris, (205, 198, 192), smoothstep(0.94, 1.08, radius))
    if part in (Part.UPPER_TEETH, Part.LOWER_TEETH):
        return _teeth(points, upper=part == Part.UPPER_TEETH)
    if part == Part.TONGUE:
        groove = 0.25 * np.exp(-((x / 0.002) ** 2)) * smoothstep(0.016, 0.006, z)
        light = 1 - groove - 0.4 * smoothstep(0.008, 0.024, np.abs(x))
        return light[:, None] * _mix((30, 12, 14), (178, 98, 100), smoothstep(-0.035, 0.018, z))
    return _mix((22, 10, 11), (128, 58, 60), smoothstep(-0.002, 0.034, z))


def _teeth(points: np.ndarray, upper: bool) -> np.ndarray:
    x, y, z = points.T
    angle = np.abs(np.arctan2(x / 0.029, (z + 0.016) / 0.038))
    level = y - 0.004 * np.sin(angle) ** 2
    rise = level - parts.BITE_Y_M + 0.001 if upper else parts.BITE_Y_M - level
    ends = _UPPER_TEETH_M if upper else _LOWER_TEETH_M
    across = np.abs(2 * (np.interp(angle / (np.pi / 2) * _HALF_ARCH_M, ends, np.arange(len(ends))) % 1) - 1)
    enamel = _mix((226, 216, 196), (140, 122, 104), 0.7 * across**8)
    enamel = _mix(enamel, (50, 28, 28), smoothstep(0.0005, -0.0003, rise - 0.0012 * across**6))
    colours = _mix(enamel, _GUM, smoothstep(-0.0006, 0.0006, rise - (0.0105 - 0.003 * across**2)))
    return colours * ((1.0 if upper else 0.7) * (0.25 + 0.75 * smoothstep(1.25, 0.2, angle)))[:, None]
