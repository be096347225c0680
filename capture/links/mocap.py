"""What another tracker says of one instant, in our own axes and the person's own sides."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ...scene.skeleton import BodyPose


@dataclass(frozen=True, slots=True, eq=False)
class Mocap:
    weights: np.ndarray  # (52,) ARKit's, from 0 to 1, with NaN for each that the sender does not give
    turn: np.ndarray  # (3, 3): the head's rotation in the room
    position: np.ndarray | None = None  # of the hips on the sender's floor if there is a body, else of the head
    body: BodyPose | None = None
    gaze: np.ndarray | None = None  # (2,): left and up, from -1 to 1, if the weights do not hold it


class Reader(Protocol):
    """Follows one protocol's datagrams. It has no socket or clock."""

    linger_s: float  # how long the rest of a frame may trail its first datagram
    problem: str  # what the user should be told of the sender

    def take(self, datagram: bytes) -> bool:
        """False for junk, which changes nothing."""

    def newest(self) -> Mocap | None:
        """None while the sender sees no face."""


def turned(x_rad: float, y_rad: float, z_rad: float) -> np.ndarray:
    """The rotation about Z, then X, then Y, which is the order of phones and Unity."""
    (sx, cx), (sy, cy), (sz, cz) = ((math.sin(angle), math.cos(angle)) for angle in (x_rad, y_rad, z_rad))
    return np.array([[cy, sy * sx, sy * cx], [0, cx, -sx], [-sy, cy * sx, cy * cx]]) @ np.array(
        [[cz, -sz, 0], [sz, cz, 0], [0, 0, 1]]
    )


def angles_of(rotations: np.ndarray) -> np.ndarray:
    """The inverse of `turned`: (..., 3) for (..., 3, 3)."""
    sines = np.stack([-rotations[..., 1, 2], rotations[..., 0, 2], rotations[..., 1, 0]], -1)
    level = np.hypot(rotations[..., 1, 0], rotations[..., 1, 1])
    return np.arctan2(sines, np.stack([level, rotations[..., 2, 2], rotations[..., 1, 1]], -1))
