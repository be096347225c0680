"""What a headset measures at one instant, in its tracking space (metres, +Y up), and hand poses in our frame."""

import math
from dataclasses import dataclass

import numpy as np

from ...scene.body.hand import finger_angles, hand_rotation
from ...scene.mesh import smoothstep
from ...scene.pose import RigidPose, between
from ...scene.targets import HandTarget

JOINTS = 26
# Our 21 points leave out the palm, and the four fingers' metacarpals.
POINTS = np.array([1, 2, 3, 4, 5, 7, 8, 9, 10, 12, 13, 14, 15, 17, 18, 19, 20, 22, 23, 24, 25])
PINCH_M = 0.012, 0.04  # between the tips of thumb and forefinger: closed, and open
FIST_RAD = 1.7, 2.4  # the first two bends of the straightest finger: open, and closed

_THUMB_TIP, _FOREFINGER_TIP = 4, 8
# A grip's -Z runs up through the fist, its -Y along the fingers, and its +X to the right. A handle crosses the palm
# at a slant, so its top leans towards the fingertips.
_SLANT_RAD = np.radians(30)
_FINGERS = np.array([0, -np.cos(_SLANT_RAD), -np.sin(_SLANT_RAD)])
_THUMB = np.array([0, np.sin(_SLANT_RAD), -np.cos(_SLANT_RAD)])
_WRISTS_IN_GRIP = [
    RigidPose(np.stack([sign * _FINGERS, (-sign, 0, 0), _THUMB], axis=1), -0.075 * _FINGERS - (0.028 * sign, 0, 0))
    for sign in (1, -1)
]
_HOLDING = np.array([[0.2, 0.45, 0.25, 0.2], [-0.05, 0.3, 0.6, 0.3], *3 * [[0.03, 0.8, 1.0, 0.5]]])
_SQUEEZED = np.array([[0.2, 0.6, 0.45, 0.4], [0, 0.6, 1.2, 0.7], *3 * [[0, 1.25, 1.5, 0.8]]])


@dataclass(frozen=True, slots=True, eq=False)
class Eye:
    pose: RigidPose  # as a camera's, which looks along -Z
    tangents: tuple[float, float, float, float]  # of the angles to the left, right, upper and lower edges


@dataclass(frozen=True, slots=True, eq=False)
class XrHand:
    """A controller, or a bare hand that acts as one."""

    target: HandTarget
    aim: RigidPose  # at the pen's tip, pointing along -Z
    trigger: float = 0.0  # from 0 to 1
    grip: float = 0.0
    stick: tuple[float, float] = (0.0, 0.0)  # right, forward
    accept: bool = False  # A or X
    recentre: bool = False  # B, Y or the menu button


@dataclass(frozen=True, slots=True, eq=False)
class XrReading:
    time_s: float  # when the frame will be seen, by the runtime's clock
    head: RigidPose  # between the eyes, looking along +Z
    eyes: tuple[Eye, ...]  # left, right
    hands: tuple[XrHand | None, XrHand | None] = (None, None)
    weights: np.ndarray | None = None  # (52,) ARKit's, with NaN for those that this headset does not measure
    gaze: np.ndarray | None = None  # (3,): where the eyes look, in the head's frame
    tracked: bool = True  # False while the runtime only guesses where the head is
    floor_known: bool = True  # whether the floor is at y = 0


def holding(grip: RigidPose, side: int, trigger: float, squeeze: float) -> HandTarget:
    """The pose of a hand that holds a controller, with the forefinger on its trigger."""
    shares = np.array([max(trigger, squeeze), trigger, squeeze, squeeze, squeeze])[:, None]
    fingers = _HOLDING + shares * (_SQUEEZED - _HOLDING)
    return HandTarget(grip @ _WRISTS_IN_GRIP[side], fingers)


def tracked(points: np.ndarray, side: int) -> HandTarget:
    """The wrist pose and finger angles of a hand whose 21 `points` were tracked."""
    wrist = RigidPose(hand_rotation(points, side), points[0])
    return HandTarget(wrist, finger_angles(wrist.inverse().apply(points), side))


def bare(points: np.ndarray, side: int, eyes: np.ndarray) -> XrHand:
    """A tracked hand as a controller: a pinch is the trigger, a fist the grip, and it aims from the `eyes`."""
    target = tracked(points, side)
    assert target.fingers is not None
    tips = points[[_THUMB_TIP, _FOREFINGER_TIP]]
    fist = float(smoothstep(*FIST_RAD, target.fingers[1:, 1:3].sum(axis=1).min()))
    pinch = 1 - float(smoothstep(*PINCH_M, math.dist(*tips)))
    aim = RigidPose(between(np.array([0, 0, 1.0]), eyes - tips.mean(axis=0)), tips.mean(axis=0))
    return XrHand(target, aim, pinch * (1 - fist), fist)
