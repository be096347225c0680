"""How a head and shoulders follow a tracked head."""

import numpy as np

from .camera import Camera
from .pose import RigidPose, rotation_from_vector, vector_from_rotation

# People nod, turn and tilt mostly with the neck; the torso takes this much of each.
TORSO_SHARE = np.array([0.45, 0.2, 0.2])


def pose_bust(vertices: np.ndarray, head_share: np.ndarray, neck: np.ndarray, head: RigidPose) -> np.ndarray:
    """Move `vertices`, (V, 3), from the head's frame into the room, bending at `neck`."""
    torso = rotation_from_vector(vector_from_rotation(head.rotation) * TORSO_SHARE)
    local = vertices - neck
    upright = local @ torso.T
    return upright + head_share[:, None] * (local @ head.rotation.T - upright) + head.apply(neck)


def view_direction(head: RigidPose, camera: Camera | None = None) -> np.ndarray:
    """The unit vector, (3,), from the head to the camera, or else to the source's, in the head's frame.

    A stack of heads gives one each.
    """
    toward = ((camera.pose.position if camera else 0) - head.position)[..., None, :] @ head.rotation
    return (toward / np.sqrt(toward @ toward.mT + 1e-18))[..., 0, :]
