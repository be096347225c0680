"""What a headset knows at one instant, in its own tracking space: metres, +Y up, and our conventions for each pose."""

from dataclasses import dataclass

import numpy as np

from ...scene.pose import RigidPose
from ...scene.targets import HandTarget


@dataclass(frozen=True, slots=True, eq=False)
class Eye:
    pose: RigidPose  # as a camera's, which looks along -Z
    tangents: tuple[float, float, float, float]  # of the angles to the left, right, upper and lower edges


@dataclass(frozen=True, slots=True, eq=False)
class Hand:
    """A controller, or a bare hand that acts as one."""

    target: HandTarget
    aim: RigidPose  # at the pen's tip, pointing along -Z
    trigger: float = 0.0  # from 0 to 1
    grip: float = 0.0
    stick: tuple[float, float] = (0.0, 0.0)  # right, forward
    accept: bool = False  # A or X
    recentre: bool = False  # B, Y or the menu button


@dataclass(frozen=True, slots=True, eq=False)
class Reading:
    time_s: float  # when the frame will be seen, by the runtime's clock
    head: RigidPose  # between the eyes, looking along +Z
    eyes: tuple[Eye, ...]  # left, right
    hands: tuple[Hand | None, Hand | None] = (None, None)
    weights: np.ndarray | None = None  # (52,) ARKit's, with NaN for those that this headset does not measure
    gaze: np.ndarray | None = None  # (3,): where the eyes look, in the head's frame
    tracked: bool = True  # False while the runtime only guesses where the head is
    floor_known: bool = True  # whether the floor is at y = 0
