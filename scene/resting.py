"""The body of someone of whom only the head is known."""

import math

import numpy as np

from .bust import TORSO_SHARE
from .pose import RigidPose, vector_from_rotation
from .rotations import from_vectors
from .skeleton import (
    ANKLES,
    CHEST,
    COLLARS,
    ELBOWS,
    HEAD,
    HIPS,
    JOINTS,
    KNEES,
    NECK,
    SHOULDERS,
    SPINE,
    THIGHS,
    WRISTS,
    BodyPose,
)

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
_SITTING = {THIGHS: (-1.45, 0.08, 0.06), KNEES: (1.4, 0, 0), ANKLES: (0.05, 0, 0)}
_INHALED = {COLLARS: (0, 0.006, 0.014), SHOULDERS: (0, 0, -0.008)}


def _vectors(limbs: dict[tuple[int, int], tuple]) -> np.ndarray:
    vectors = np.zeros((len(JOINTS), 3))
    for joints, left in limbs.items():
        vectors[list(joints)] = _MIRRORED * left
    return vectors


_STANDING_VECTORS, _INHALED_VECTORS = _vectors(_STANDING), _vectors(_INHALED)
_SITTING_LEGS = from_vectors(_vectors(_SITTING)[THIGHS[0] :])


def resting_body(head: RigidPose, time_s: float) -> BodyPose:
    """It stands, breathes, and turns its chest with the head as `bust.pose_bust` does."""
    chest = vector_from_rotation(head.rotation) * TORSO_SHARE
    vectors = _STANDING_VECTORS + math.sin(time_s * math.tau / BREATH_S) * _INHALED_VECTORS
    # The lower back leans the other way, which keeps the hips under the head.
    vectors[HIPS], vectors[SPINE], vectors[CHEST] = chest * (0, 0.4, 0), chest * (-0.6, 0.7, -0.6), chest
    rotations = from_vectors(vectors)
    rotations[HEAD] = rotations[CHEST].T @ head.rotation
    rotations[SPINE:NECK] = rotations[HIPS:CHEST].mT @ rotations[SPINE:NECK]
    return BodyPose(rotations)


def seated(body: BodyPose) -> BodyPose:
    """`body` with its legs as on a chair that faces +Z."""
    rotations = np.concatenate([body.rotations[: THIGHS[0]], _SITTING_LEGS])
    rotations[list(THIGHS)] = rotations[HIPS].T @ rotations[list(THIGHS)]
    return BodyPose(rotations, body.fingers)
