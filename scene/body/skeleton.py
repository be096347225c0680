"""The skeleton, its forward kinematics and resting pose, and a motion on it over time.

With no rotation it stands in a T-pose, facing +Z, palms down, its left hand at +X.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..pose import RigidPose, blend, from_vectors, to_vectors
from .hand import RELAXED
from .joints import ANKLES, CHEST, COLLARS, ELBOWS, HEAD, HIPS, KNEES, NECK, SHOULDERS, SPINE, THIGHS, WRISTS

_ARM, _LEG = ("Shoulder", "UpperArm", "LowerArm", "Hand"), ("UpperLeg", "LowerLeg", "Foot")
# VRM's humanoid names. A hand is the wrist, a foot the ankle, the head its pivot, and a shoulder the collar bone.
_TRUNK = ("hips", "spine", "chest", "neck", "head")
JOINTS = (*_TRUNK, *(side + joint for limb in (_ARM, _LEG) for side in ("left", "right") for joint in limb))
PARENTS = (-1, 0, 1, 2, 3, 2, 5, 6, 7, 2, 9, 10, 11, 0, 13, 14, 0, 16, 17)

# People nod, turn and tilt mostly with the neck; the torso takes this much of each.
TORSO_SHARE = np.array([0.45, 0.2, 0.2])
BREATH_S = 4.2
_MIRRORED = np.array([[1, 1, 1], [1, -1, -1]])  # a rotation vector of the left side, for each side
_STANDING = {
    SHOULDERS: (0, 0, -1.36),
    ELBOWS: (0, -0.3, 0),
    WRISTS: (0.1, 0, -0.05),
    THIGHS: (-0.05, 0.08, 0.02),
    KNEES: (0.1, 0, 0),
    ANKLES: (-0.05, 0, -0.02),
}
_SITTING = {THIGHS: (-1.45, 0.08, 0.06), KNEES: (1.75, 0, 0), ANKLES: (-0.3, 0, 0)}
# Of the chest's turn, for hips, spine and chest. The lower back leans the other way, to keep the hips under the head.
_TRUNK_SHARES = np.array([[0, 0.4, 0], [-0.6, 0.7, -0.6], [1, 1, 1]])
_INHALED = {COLLARS: (0, 0.006, 0.014), SHOULDERS: (0, 0, -0.008)}
MODEL_FPS = 30.0  # the motion models' rate


@dataclass(frozen=True, slots=True, eq=False)
class BodyPose:
    """A body's joint rotations and finger angles. Its position follows from its head: see `Skeleton.hung`."""

    rotations: np.ndarray  # (19, 3, 3), each in its parent's frame; the hips' is in the room's
    fingers: np.ndarray = field(default_factory=lambda: np.array([RELAXED] * 2))  # (2, 5, 4), left first: see `hand.py`

    @staticmethod
    def stacked(bodies: Sequence["BodyPose"]) -> "BodyPose":
        """Several poses as one, whose arrays have a leading axis."""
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
        """Several skeletons as one, so that `posed` and `hung` can take a stack of as many bodies."""
        return Skeleton(np.array([each.offsets for each in skeletons]), np.array([each.eyes for each in skeletons]))

    @property
    def rest(self) -> np.ndarray:
        """The T-pose's joints, (19, 3), from the hips."""
        return self.posed(np.tile(np.eye(3), (len(JOINTS), 1, 1)))[1]

    @property
    def hips_height_m(self) -> float:
        return self.ankle_m - float(self.rest[ANKLES, 1].mean())

    def posed(self, rotations: np.ndarray, hips: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """Forward kinematics: each joint's rotation, (..., 19, 3, 3), and position, (..., 19, 3), in the room."""
        turned = in_room(rotations)
        bones = (turned[..., PARENTS[1:], :, :] @ self.offsets[..., 1:, :, None])[..., 0]
        return turned, _CHAINS @ bones + np.atleast_1d(hips)[..., None, :]

    def hung(self, body: BodyPose, head: RigidPose) -> tuple[np.ndarray, np.ndarray]:
        """Like `posed`, but placed under a tracked head, whose rotation replaces that of the body's head joint."""
        turned, joints = self.posed(body.rotations)
        turned[..., HEAD, :, :] = head.rotation
        return turned, joints + (head.apply(-self.eyes) - joints[..., HEAD, :])[..., None, :]

    def head(self, rotations: np.ndarray, hips: np.ndarray) -> RigidPose:
        """The pose of the head, between the eyes, for a body with these joint rotations and this hip position."""
        turned, joints = self.posed(rotations, hips)
        return RigidPose(turned[HEAD], joints[HEAD] + turned[HEAD] @ self.eyes)


def in_room(rotations: np.ndarray) -> np.ndarray:
    """Joint rotations, (..., 19, 3, 3), taken from their parents' frames to the room's."""
    turned = np.array(rotations)
    for joints, parents in _LEVELS:
        turned[..., joints, :, :] = turned.take(parents, -3) @ turned.take(joints, -3)
    return turned


def in_parents(turned: np.ndarray) -> np.ndarray:
    """Joint rotations, (..., 19, 3, 3), taken from the room's frame to their parents'."""
    rotations = np.array(turned)
    rotations[..., 1:, :, :] = turned[..., PARENTS[1:], :, :].mT @ turned[..., 1:, :, :]
    return rotations


def _chains() -> np.ndarray:
    """A (19, 18) matrix of which bones lie between the hips and each joint."""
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


def pose_bust(vertices: np.ndarray, head_share: np.ndarray, neck: np.ndarray, head: RigidPose) -> np.ndarray:
    """Move `vertices`, (V, 3), from the head's frame into the room, bending at `neck`."""
    torso = from_vectors(to_vectors(head.rotation) * TORSO_SHARE)
    local = vertices - neck
    upright = local @ torso.T
    return upright + head_share[:, None] * (local @ head.rotation.T - upright) + head.apply(neck)


def _vectors(limbs: dict[tuple[int, int], tuple]) -> np.ndarray:
    vectors = np.zeros((len(JOINTS), 3))
    for joints, left in limbs.items():
        vectors[list(joints)] = _MIRRORED * left
    return vectors


_STANDING_VECTORS, _INHALED_VECTORS = _vectors(_STANDING), _vectors(_INHALED)
_SITTING_LEGS = from_vectors(_vectors(_SITTING)[THIGHS[0] :])


def resting_body(head: RigidPose, time_s: float | np.ndarray) -> BodyPose:
    """A body that stands, breathes, and turns its chest with the head. A stack of heads gives a stack of bodies."""
    chest = to_vectors(head.rotation[None])[0] * TORSO_SHARE
    vectors = _STANDING_VECTORS + np.multiply.outer(np.sin(time_s * (math.tau / BREATH_S)), _INHALED_VECTORS)
    vectors[..., HIPS:NECK, :] = chest[..., None, :] * _TRUNK_SHARES
    rotations = from_vectors(vectors)
    rotations[..., HEAD, :, :] = rotations[..., CHEST, :, :].mT @ head.rotation
    rotations[..., SPINE:NECK, :, :] = rotations[..., HIPS:CHEST, :, :].mT @ rotations[..., SPINE:NECK, :, :]
    return BodyPose(rotations, np.tile(RELAXED, (*chest.shape[:-1], 2, 1, 1)))


def seated(body: BodyPose) -> BodyPose:
    """`body`, or a stack of them, with its legs as on a chair that faces +Z."""
    rotations = body.rotations.copy()
    rotations[..., THIGHS[0] :, :, :] = _SITTING_LEGS
    rotations[..., THIGHS, :, :] = rotations[..., [HIPS], :, :].mT @ rotations[..., THIGHS, :, :]
    return BodyPose(rotations, body.fingers)


@dataclass(frozen=True, slots=True, eq=False)
class Motion:
    """A body's poses in evenly spaced frames, on a floor at y = 0."""

    skeleton: Skeleton
    fps: float
    rotations: np.ndarray  # (T, 19, 3, 3), as in `BodyPose`
    hips: np.ndarray  # (T, 3)
    fingers: np.ndarray | None = None  # (T, 2, 5, 4)


def at_frames(motion: Motion, frames: np.ndarray) -> Motion:
    """The poses at `frames`, (N,), which may lie between two. Past either end the pose is held."""
    frames = frames.round(6).clip(0, len(motion.hips) - 1)
    before, after = np.floor(frames).astype(int), np.ceil(frames).astype(int)
    share, rotations = frames - before, motion.rotations[before]
    if (inside := share > 0).any():
        rotations[inside] = blend(rotations[inside], motion.rotations[after[inside]], share[inside, None])

    def mixed(values: np.ndarray) -> np.ndarray:
        return values[before] + ((values[after] - values[before]).T * share).T

    fingers = None if motion.fingers is None else mixed(motion.fingers)
    return replace(motion, rotations=rotations, hips=mixed(motion.hips), fingers=fingers)


def resampled(motion: Motion, fps: float) -> Motion:
    """The motion at another frame rate, from the same first frame."""
    count = int((len(motion.hips) - 1) * fps / motion.fps + 1e-6) + 1
    return replace(at_frames(motion, np.arange(count) * motion.fps / fps), fps=fps)


def on_skeleton(motion: Motion, skeleton: Skeleton) -> Motion:
    """The same rotations on another skeleton, with strides and heights scaled to its legs."""
    return replace(motion, skeleton=skeleton, hips=motion.hips * skeleton.hips_height_m / motion.skeleton.hips_height_m)


def floor_under(joints: np.ndarray, skeleton: Skeleton) -> float:
    """The height of the floor that a take's `joints`, (T, 19, 3), stand or lie on. A few frames may dip below it."""
    lowest = np.minimum(joints[:, ANKLES, 1].min(1) - skeleton.ankle_m, joints[..., 1].min(1) - 0.04)
    return float(np.percentile(lowest, 10))


def grounded(motion: Motion) -> Motion:
    floor_y = floor_under(motion.skeleton.posed(motion.rotations, motion.hips)[1], motion.skeleton)
    return replace(motion, hips=motion.hips - (0, floor_y, 0))
