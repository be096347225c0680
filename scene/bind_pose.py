"""The pose in which a figure was modelled, from where its joints lie."""

import numpy as np

from .figure import FINGER_BONES
from .hand import finger_angles, hand_rotation
from .mesh import unit
from .rotations import between
from .skeleton import ANKLES, ELBOWS, JOINTS, SHOULDERS, THIGHS, WRISTS


def bind_pose(
    joints: np.ndarray, tips: np.ndarray | None = None, hinged: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The rotations in the room, (19, 3, 3), and the fingers' angles that take a T-pose onto `joints`.

    With no `tips`, (2, 5, 3), each finger goes straight on. Elbows that are clearly bent can be taken as `hinged`,
    which gives the arms their twist.
    """
    turned, fingers = np.tile(np.eye(3), (len(JOINTS), 1, 1)), []
    for side, sign in enumerate((1, -1)):
        shoulder, elbow, wrist = SHOULDERS[side], ELBOWS[side], WRISTS[side]
        upper, lower = np.diff(joints[[shoulder, elbow, wrist]], axis=0) * sign
        if hinged:
            hinge = np.cross(lower, upper) * sign
            for joint, along in ((shoulder, upper), (elbow, lower)):
                turned[joint] = unit(np.array([along, hinge, np.cross(along, hinge)])).T
        else:
            turned[shoulder] = between(np.eye(3)[0], upper)
            turned[elbow] = between(turned[shoulder, :, 0], lower) @ turned[shoulder]
        chains = joints[FINGER_BONES[side]]
        ends = 2 * chains[:, 2] - chains[:, 1] if tips is None else tips[side]
        points = np.r_[joints[[wrist]], np.concatenate([chains, ends[:, None]], axis=1).reshape(-1, 3)]
        hand = hand_rotation(points, side)
        turned[wrist] = hand if np.trace(hand @ turned[elbow].T) > 1 else turned[elbow]  # a paw tells nothing
        fingers.append(finger_angles((points - points[0]) @ turned[wrist], side))
        leg = (joints[ANKLES[side]] - joints[THIGHS[side]]) * (1, 1, 0)
        turned[THIGHS[side] : ANKLES[side]] = between(np.array([0.0, -1, 0]), leg)
    return turned, np.array(fingers)
