"""What each headset camera is taken to see, and where it stands. Training and the live fit share these."""

from dataclasses import dataclass

import numpy as np

from ...scene.landmarks import EYE_CORNERS

# The right eye's picture and geometry are mirrored, so that one network reads both eyes.
MIRRORS = np.array([[1, 1, 1], [-1, 1, 1], [1, 1, 1]], np.float32)
CORNERS = np.array([*EYE_CORNERS, (291, 61)])  # the two landmarks that each camera's placement is measured from
# A placement is a (4, 2) matrix, from points near the local frame's origin and a one, to the picture, which spans -1
# to 1 with y down; and then the reciprocal of the camera's distance.
PLACEMENT_SIZE = 9


@dataclass(frozen=True, slots=True)
class Reader:
    """The sizes of the network for one kind of camera."""

    name: str
    side_px: int
    readings: int


EYE, MOUTH = Reader("eye", 48, 12), Reader("mouth", 64, 20)
READERS = (EYE, EYE, MOUTH)
MOUTH_CAMERA, FEATURES = 2, 192
# An eye's readings begin with how shut it is, its gaze outwards and upwards, and its blink weight.
SHUT, GAZE_PER_DEG = 4.0, 1 / 7


def local_frame(landmarks: np.ndarray, camera: int) -> tuple[np.ndarray, float]:
    """The origin, (3,), and unit of length that a placement is given in, from resting landmarks, (478, 3)."""
    corners = landmarks[CORNERS[camera]] * MIRRORS[camera]
    return corners.mean(0), float(np.linalg.norm(corners[0] - corners[1]))


def toward_camera(placement: np.ndarray) -> np.ndarray:
    """The unit vector, (3,), that a placement does not show."""
    axis = np.cross(placement[1:6:2], placement[0:6:2])
    return axis / max(float(np.linalg.norm(axis)), 1e-6)
