"""Guesses the resting mouth of someone whose mouth was never seen shut, as in one smiling photo.

Taking the fitted expression off such a face leaves a grimace: the lips apart, and their corners down.
"""

import numpy as np

from ..scene import landmarks as where
from ..scene.mesh import smoothstep

_UPPER, _LOWER = (
    np.r_[where.MOUTH_CORNERS[1], lip, where.MOUTH_CORNERS[0]] for lip in (where.UPPER_LIP, where.LOWER_LIP)
)
_LIP_M, _REACH_M = 0.006, 0.03  # this near the opening skin moves with it, and this far off not at all
_CORNERS_UP_M = 0.001  # level lips look glum under the cheeks of a smile


def lips_shut(landmarks: np.ndarray, neutral: np.ndarray) -> np.ndarray:
    """The moves, (478, 3), that make the lips at `landmarks` meet along a line like the template's, `neutral`."""
    x, y = neutral[:, 0], neutral[:, 1]
    usual = (y[_UPPER] + y[_LOWER]) / 2
    line = usual + _CORNERS_UP_M * np.linspace(-1, 1, len(usual)) ** 2
    line += np.mean(landmarks[np.r_[_UPPER, _LOWER], 1]) - line.mean()
    upper, lower = (np.interp(x, x[lip], line - landmarks[lip, 1]) for lip in (_UPPER, _LOWER))
    above = y > np.interp(x, x[_UPPER], usual)
    above[_UPPER], above[_LOWER] = True, False
    distances = np.linalg.norm(neutral[:, None] - neutral[where.LIP_RIM], axis=-1).min(1)
    return np.outer(np.where(above, upper, lower) * smoothstep(_REACH_M, _LIP_M, distances), (0, 1, 0))
