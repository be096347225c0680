"""What sensors know of a body at one instant, in the room's frame."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from .pose import RigidPose


@dataclass(frozen=True, slots=True, eq=False)
class HandTarget:
    wrist: RigidPose  # of the hand's frame: see `hand.py`
    fingers: np.ndarray | None = None  # (5, 4)


@dataclass(frozen=True, slots=True, eq=False)
class BodyTargets:
    time_s: float
    head: RigidPose  # between the eyes, as in `Presence`
    hands: tuple[HandTarget | None, HandTarget | None] = (None, None)  # left, right
    joints: Mapping[int, np.ndarray] = field(default_factory=dict)  # where other joints were seen, (3,) each
    floor_y: float | None = None  # a headset knows it, and a webcam does not
