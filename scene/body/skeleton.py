"""The one skeleton. With no rotation it stands in a T-pose, facing +Z, palms down, its left hand at +X."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..pose import RigidPose
from ..rotations import blend
from .hand import RELAXED

_ARM, _LEG = ("Shoulder", "UpperArm", "LowerArm", "Hand"), ("UpperLeg", "LowerLeg", "Foot")
# VRM's humanoid names. A hand is the wrist, a foot the ankle, the head its pivot, and a shoulder the collar bone.
_TRUNK = ("hips", "spine", "chest", "neck", "head")
JOINTS = (*_TRUNK, *(side + joint for limb in (_ARM, _LEG) for side in ("left", "right") for joint in limb))
PARENTS = (-1, 0, 1, 2, 3, 2, 5, 6, 7, 2, 9, 10, 11, 0, 13, 14, 0, 16, 17)
HIPS, SPINE, CHEST, NECK, HEAD = range(5)
# Each is (left, right).
COLLARS, SHOULDERS, ELBOWS, WRISTS = (5, 9), (6, 10), (7, 11), (8, 12)
THIGHS, KNEES, ANKLES = (13, 16), (14, 17), (15, 18)


POSE_POINTS = 33
NOSE, EYES, EARS = 0, (2, 5), (7, 8)
LITTLE_KNUCKLES, INDEX_KNUCKLES = (17, 18), (19, 20)
# The landmark at each of the skeleton's joints that has one.
LANDMARK_OF = dict(
    zip((*SHOULDERS, *ELBOWS, *WRISTS, *THIGHS, *KNEES, *ANKLES), (*range(11, 17), *range(23, 29)), strict=True)
)
SHOULDER_POINTS, ELBOW_POINTS, WRIST_POINTS, HIP_POINTS = (
    [LANDMARK_OF[joint] for joint in pair] for pair in (SHOULDERS, ELBOWS, WRISTS, THIGHS)
)


@dataclass(frozen=True, slots=True, eq=False)
class BodyPose:
    """How a body is bent. Where it is follows from its head: see `Skeleton.hung`."""

    rotations: np.ndarray  # (19, 3, 3), each in its parent's frame; the hips' is in the room's
    fingers: np.ndarray = field(default_factory=lambda: np.array([RELAXED] * 2))  # (2, 5, 4), left first: see `hand.py`

    @staticmethod
    def stacked(bodies: Sequence["BodyPose"]) -> "BodyPose":
        """Several as one, with a leading axis."""
        return BodyPose(np.array([each.rotations for each in bodies]), np.array([each.fingers for each in bodies]))

    def unstacked(self) -> list["BodyPose"]:
        return list(map(BodyPose, self.rotations, self.fingers))

    def turned(self, rotation: np.ndarray) -> "BodyPose":
        """The same pose, with the whole body turned in the room."""
        rotations = self.rotations.copy()
        rotations[..., HIPS, :, :] = rotation @ rotations[..., HIPS, :, :]
        return BodyPose(rotations, self.fingers)

    def toward(self, other: "BodyPose", share: float) -> "BodyPose":
        fingers = self.fingers + share * (other.fingers - self.fingers)
        return BodyPose(blend(self.rotations, other.rotations, share), fingers)


@dataclass(frozen=True, slots=True, eq=False)
class Skeleton:
    """One person's proportions, in metres."""

    offsets: np.ndarray  # (19, 3): each joint from its parent; the hips' is zero
    eyes: np.ndarray = field(default_factory=lambda: np.array([0.0, 0.0975, 0.105]))  # from the head joint
    ankle_m: float = 0.075  # above the floor, with the foot flat

    @staticmethod
    def stacked(skeletons: Sequence["Skeleton"]) -> "Skeleton":
        """Several as one, for `posed` and `hung` to take a stack of as many bodies."""
        return Skeleton(np.array([each.offsets for each in skeletons]), np.array([each.eyes for each in skeletons]))

    @property
    def rest(self) -> np.ndarray:
        """The T-pose's joints, (19, 3), from the hips."""
        return self.posed(np.tile(np.eye(3), (len(JOINTS), 1, 1)))[1]

    @property
    def hips_height_m(self) -> float:
        return self.ankle_m - float(self.rest[ANKLES, 1].mean())

    def posed(self, rotations: np.ndarray, hips: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Each joint's rotation, (..., 19, 3, 3), and position, (..., 19, 3), in the room. `hips` is (..., 3)."""
        turned = in_room(rotations)
        bones = (turned[..., PARENTS[1:], :, :] @ self.offsets[..., 1:, :, None])[..., 0]
        return turned, _CHAINS @ bones + np.atleast_1d(hips)[..., None, :]

    def hung(self, body: BodyPose, head: RigidPose) -> tuple[np.ndarray, np.ndarray]:
        """As `posed`, placed under a tracked head, which overrules the body's own rotation of the head joint."""
        turned, joints = self.posed(body.rotations)
        turned[..., HEAD, :, :] = head.rotation
        return turned, joints + (head.apply(-self.eyes) - joints[..., HEAD, :])[..., None, :]

    def head(self, rotations: np.ndarray, hips: np.ndarray) -> RigidPose:
        """The head pose, between the eyes, from which `hung` gives what `posed` does."""
        turned, joints = self.posed(rotations, hips)
        return RigidPose(turned[HEAD], joints[HEAD] + turned[HEAD] @ self.eyes)


def in_room(rotations: np.ndarray) -> np.ndarray:
    """Joint rotations, (..., 19, 3, 3), taken from their parents' frames to the room's."""
    turned = np.array(rotations)
    for joints, parents in _LEVELS:
        turned[..., joints, :, :] = turned.take(parents, -3) @ turned.take(joints, -3)
    return turned


def in_parents(turned: np.ndarray) -> np.ndarray:
    """The inverse of `in_room`."""
    rotations = np.array(turned)
    rotations[..., 1:, :, :] = turned[..., PARENTS[1:], :, :].mT @ turned[..., 1:, :, :]
    return rotations


def _chains() -> np.ndarray:
    """(19, 18): which bones lie between the hips and each joint."""
    chains = np.eye(len(JOINTS))
    for joint, parent in enumerate(PARENTS[1:], 1):
        chains[joint] += chains[parent]
    return chains[:, 1:]


def _usual() -> Skeleton:
    trunk = [[0, 0, 0], [0, 0.15, -0.025], [0, 0.156, 0.004], [0, 0.226, 0.005], [0, 0.068, 0.02]]
    arm = np.array([[0.023, 0.167, 0.032], [0.137, -0.027, -0.004], [0.265, 0, 0], [0.235, 0, 0]])
    leg = np.array([[0.1, -0.01, -0.008], [0, -0.4, 0.025], [0, -0.415, -0.03]])
    return Skeleton(np.concatenate([trunk, arm, arm * (-1, 1, 1), leg, leg * (-1, 1, 1)]))


_CHAINS = _chains()
_DEPTHS = _CHAINS.sum(1)
_LEVELS = [(joints := np.flatnonzero(d == _DEPTHS), np.take(PARENTS, joints)) for d in range(1, int(_DEPTHS.max()) + 1)]
USUAL_SKELETON = _usual()  # an adult of 1.71 m
