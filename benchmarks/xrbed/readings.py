"""Made-up readings of someone who stands at the origin and looks along -Z, for frames with no runtime."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from visavis.capture.xr.reading import Eye, XrHand, XrReading, holding
from visavis.scene.pose import RigidPose, about_up, from_vectors

_EYES = np.array([0, 1.6, 0])
_UPRIGHT = from_vectors(np.radians([60, 0, 0]))  # a controller's grip, while it aims straight ahead


def reading_at(time_s: float, **more: Any) -> XrReading:
    eyes = tuple(Eye(RigidPose(np.eye(3), _EYES + np.array([x, 0, 0])), (-1, 1, 1, -1)) for x in (-0.0315, 0.0315))
    return XrReading(time_s, RigidPose(about_up(np.pi), _EYES), eyes, **more)


def hand_at(position: Sequence[float], side: int = 1, **more: Any) -> XrHand:
    place = np.array(position, float)
    return XrHand(holding(RigidPose(_UPRIGHT, place), side, 0, 0), RigidPose(np.eye(3), place), **more)


def palm_up() -> XrHand:
    """The left hand, turned to show the menu."""
    grip = RigidPose(
        from_vectors(np.array([0.7, 0, 0])) @ from_vectors(np.array([0, 0, 1.4])) @ _UPRIGHT,
        np.array([-0.1, 1.35, -0.42]),
    )
    return XrHand(holding(grip, 0, 0, 0), grip)
