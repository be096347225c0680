"""Rigid poses. Everything is in metres, right-handed, with +Y up; a head looks along its +Z, with its left at +X."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from .rotations import from_vectors, to_vectors


@dataclass(frozen=True, slots=True)
class RigidPose:
    """Takes points from a body's own frame to its parent's. A stack of poses does each one's sums in one pass."""

    rotation: np.ndarray  # (3, 3), or (n, 3, 3) in a stack
    position: np.ndarray  # (3,), or (n, 3)

    @staticmethod
    def identity() -> "RigidPose":
        return RigidPose(np.eye(3), np.zeros(3))

    @staticmethod
    def stacked(poses: Sequence["RigidPose"]) -> "RigidPose":
        rotations, positions = np.array([each.rotation for each in poses]), np.array([each.position for each in poses])
        return RigidPose(rotations.reshape(-1, 3, 3), positions.reshape(-1, 3))

    def unstacked(self) -> list["RigidPose"]:
        return list(map(RigidPose, self.rotation, self.position))

    def apply(self, points: np.ndarray) -> np.ndarray:
        """Move `points`, (..., 3), into the parent's frame. For a stack, their last leading axis is the stack's."""
        if self.rotation.ndim == 2:
            return points @ self.rotation.T + self.position
        return (self.rotation @ points[..., None])[..., 0] + self.position

    def inverse(self) -> "RigidPose":
        return RigidPose(self.rotation.mT, -(self.position[..., None, :] @ self.rotation)[..., 0, :])

    def __matmul__(self, inner: "RigidPose") -> "RigidPose":
        """`inner`, and then this."""
        return RigidPose(self.rotation @ inner.rotation, self.apply(inner.position))

    def toward(self, other: "RigidPose", share: float) -> "RigidPose":
        """The pose `share` of the way to `other`, along the shortest turn."""
        turn = from_vectors(share * to_vectors(other.rotation @ self.rotation.T))
        return RigidPose(turn @ self.rotation, self.position + share * (other.position - self.position))

    def matrix(self) -> np.ndarray:
        """The (4, 4) matrix for column vectors, or a stack of them."""
        matrix = np.zeros((*self.rotation.shape[:-2], 4, 4))
        matrix[..., :3, :3], matrix[..., :3, 3], matrix[..., 3, 3] = self.rotation, self.position, 1
        return matrix


def fit_similarity(source: np.ndarray, target: np.ndarray, weights: np.ndarray) -> tuple[RigidPose, float]:
    """The pose and scale for which `pose.apply(scale * source)` is nearest `target`; both are (n, 3)."""
    weights = weights / weights.sum()
    source_centre, target_centre = weights @ source, weights @ target
    centred = source - source_centre
    weighted = centred * weights[:, None]
    spread, left, right = cv2.SVDecomp(target.T @ weighted)  # on so small a matrix, LAPACK takes longer to start
    if cv2.determinant(left @ right) < 0:
        left[:, 2], spread[2] = -left[:, 2], -spread[2]
    rotation, scale = left @ right, float(spread.sum() / np.vdot(centred, weighted))
    return RigidPose(rotation, target_centre - scale * rotation @ source_centre), scale
