"""Corrects the landmarks of the irises and lids from close-ups of the eyes.

The landmark network shows less than half of an upward or downward glance, drags the iris down in a blink,
and leaves a wink or a dark lid half open.
"""

import math

import numpy as np

from ...scene.face.crops import eye_axes
from ...scene.face.landmarks import EYE_CORNERS, IRISES, LOWER_LIDS, UPPER_LIDS
from ...scene.mesh import smoothstep
from ...scene.observation import Observation
from ...scene.smoothing import remaining_share
from ..engine import load_graph

# How far off the landmarks usually are in the iris's x and y and in the gap. The network gives its own error.
_LANDMARK_ERROR_MM = np.array([0.7, 1.6, 1.2])
_NOISE_MM = np.array([0.3, 0.3, 0.35])
_IRIS_AHEAD_MM = 3.3  # of the eye's corners, as on the template
_MARKS = np.c_[IRISES[:, 0], UPPER_LIDS[:, 3], LOWER_LIDS[:, 3], EYE_CORNERS]
_SPANS = np.array([[1, 0, 0, -0.5, -0.5], [0, 1, -1, 0, 0]])  # of those: the iris from the eye's middle, and the gap
_MOVED = np.c_[IRISES, UPPER_LIDS]
_LID_PROFILE = np.array([0.45, 0.72, 0.92, 1.0, 0.92, 0.72, 0.4])
_SHARES = np.r_[[(1, 0)] * IRISES.shape[1], np.c_[0 * _LID_PROFILE, _LID_PROFILE]]  # of the iris's and the lid's move


class EyeReader:
    """Refines the eye landmarks of one source's observations, which must come in order."""

    def __init__(self) -> None:
        self._graph, self._smoothed, self._time_s = load_graph("eye_reader", {}), np.zeros((2, 3)), -np.inf

    def landmarks(self, observation: Observation) -> np.ndarray:
        """The observation's landmarks, corrected if it has close-ups."""
        points = observation.landmarks
        if points is None:
            raise ValueError("the observation has no face in it")
        if observation.eyes is None:
            return points
        axes, marks = eye_axes(points)[1], points.take(_MARKS, 0)
        px_per_mm = math.hypot(*axes[0, 0])
        tracked = (_SPANS @ marks[..., :2] @ axes.mT).reshape(2, 4).take((0, 1, 3), 1) / px_per_mm**2
        read, log_spread = self._graph.run(eyes=observation.eyes.astype(np.float32))
        # A Laplace spread of b has a variance of 2 b squared.
        found = tracked + (read - tracked) / (1 + 2 * (np.exp(log_spread) / _LANDMARK_ERROR_MM) ** 2)

        step_s, self._time_s = observation.time_s - self._time_s, observation.time_s
        if 0 < step_s < 1:
            gap = found - self._smoothed
            remains = remaining_share(step_s, np.vecdot(gap.T, gap.T) / (2 * _NOISE_MM**2))
            # Behind a closing lid the iris stays where it was.
            gap[:, :2] *= smoothstep(2.5, 5.0, found[:, 2:] + np.minimum(gap[:, 2:], 0))
            found = self._smoothed + gap * (1 - remains)
        self._smoothed, change = found, found - tracked
        # The line of the lashes reads as a gap of a millimetre or two.
        change[:, 2] -= found[:, 2] * smoothstep(4.5, 1.0, found[:, 2])
        moved = points.take(_MOVED, 0)
        moved[..., :2] += _SHARES @ np.concatenate([change[:, None, :2] @ axes, change[:, None, 2:] * axes[:, 1:]], 1)
        # The network's depth for an iris wanders, and would read as gaze once the head is turned.
        moved[:, : IRISES.shape[1], 2] = (marks[:, 3:4, 2] + marks[:, 4:, 2]) / 2 - _IRIS_AHEAD_MM * px_per_mm
        points = points.copy()
        points[_MOVED] = moved
        return points
