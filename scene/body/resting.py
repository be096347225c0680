"""How the shoulders and the body follow a head, when only the head is tracked."""

import math

import numpy as np

from ..camera import Camera
from ..pose import RigidPose
from ..rotations import from_vectors, to_vectors
from .hand import RELAXED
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


def pose_bust(vertices: np.ndarray, head_share: np.ndarray, neck: np.ndarray, head: RigidPose) -> np.ndarray:
    """Move `vertices`, (V, 3), from the head's frame into the room, bending at `neck`."""
    torso = from_vectors(to_vectors(head.rotation) * TORSO_SHARE)
    local = vertices - neck
    upright = local @ torso.T
    return upright + head_share[:, None] * (local @ head.rotation.T - upright) + head.apply(neck)


def view_direction(head: RigidPose, camera: Camera | None = None) -> np.ndarray:
    """The unit vector, (3,), from the head to the camera, or else to the source's, in the head's frame.

    A stack of heads gives one each.
    """
    toward = ((camera.pose.position if camera else 0) - head.position)[..., None, :] @ head.rotation
    return (toward / np.sqrt(toward @ toward.mT + 1e-18))[..., 0, :]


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
