"""Rotations, as (..., 3, 3) matrices, and rigid poses.

Everything is in metres, right-handed, with +Y up. A head looks along its +Z, with its left at +X.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np


def _quaternion_products() -> np.ndarray:
    """The (16, 9) matrix that gives a rotation matrix from the pairwise products of a quaternion's parts."""
    eye, table = np.eye(3), np.zeros((4, 4, 3, 3))
    table[:3, :3] = 2 * np.einsum("ia,jb->ijab", eye, eye) - np.einsum("ij,ab->ijab", eye, eye)
    table[:3, 3], table[3, 3] = 2 * np.cross(eye, eye[:, None]), eye
    return (table + table.swapaxes(0, 1)).reshape(16, 9) / 2


_PRODUCTS, _DIAGONAL = _quaternion_products(), np.eye(4).ravel()
CROSSED = np.cross(np.eye(3)[:, None], np.eye(3)).transpose(1, 2, 0).reshape(3, 9)  # v to the matrix of w -> w x v


def from_vectors(radians: np.ndarray) -> np.ndarray:
    """Rotation matrices, (..., 3, 3), from rotation vectors, (..., 3): each an axis times an angle."""
    if (radians := np.asarray(radians, np.float64)).ndim == 1:  # OpenCV is several times faster for one
        return cv2.Rodrigues(radians)[0]
    flat = radians.reshape(-1, 3).T
    angles, quaternions = np.sqrt(np.einsum("in,in->n", flat, flat)) + 1e-30, np.empty((4, flat.shape[1]))
    quaternions[:3], quaternions[3] = flat * (np.sin(angles / 2) / angles), np.cos(angles / 2)
    return ((quaternions[:, None] * quaternions).reshape(16, -1).T @ _PRODUCTS).reshape(*radians.shape, 3)


def from_quaternions(xyzw: np.ndarray | Sequence[float]) -> np.ndarray:
    """The rotation, (3, 3), of one quaternion of any length but zero; or (n, 3, 3) for (n, 4)."""
    if (xyzw := np.asarray(xyzw, float)).ndim == 1:
        x, y, z, w = xyzw.tolist()
        if not (length := math.hypot(x, y, z, w)) > 0:
            raise ValueError("a rotation's quaternion has no length")
        return (np.outer(units := xyzw / length, units).ravel() @ _PRODUCTS).reshape(3, 3)
    units = xyzw / np.linalg.norm(xyzw, axis=1, keepdims=True)
    return ((units[:, :, None] * units[:, None]).reshape(-1, 16) @ _PRODUCTS).reshape(-1, 3, 3)


def _scaled_quaternions(rotations: np.ndarray) -> np.ndarray:
    # Each row of these is the quaternion times one of its own parts, and the largest such part is the most accurate.
    products = rotations.reshape(-1, 9) @ _PRODUCTS.T + _DIAGONAL
    return products.reshape(-1, 4).take(products[:, ::5].argmax(1) + np.arange(0, 4 * len(products), 4), axis=0)


def to_quaternions(rotations: np.ndarray) -> np.ndarray:
    """Unit quaternions, (..., 4), as x, y, z and a w that is not negative."""
    rows = _scaled_quaternions(rotations)
    return (rows / np.copysign(np.linalg.norm(rows, axis=1), rows[:, 3])[:, None]).reshape(*rotations.shape[:-2], 4)


def to_vectors(rotations: np.ndarray) -> np.ndarray:
    """Rotation vectors, (..., 3): each rotation's axis times its angle, which is at most pi."""
    if rotations.ndim == 2:
        return cv2.Rodrigues(np.asarray(rotations, np.float64))[0].ravel()
    rows = _scaled_quaternions(rotations)
    axes, cosines = rows[:, :3], rows[:, 3]
    sines = np.sqrt(np.einsum("ni,ni->n", axes, axes)) + 1e-30
    angles = np.copysign(2 * np.arctan2(sines, np.abs(cosines)), cosines)
    return (axes * (angles / sines)[:, None]).reshape(rotations.shape[:-1])


def blend(start: np.ndarray, end: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    """Spherical interpolation from `start` to `end`. `share` broadcasts against the leading axes."""
    return from_vectors(to_vectors(end @ start.mT) * np.asarray(share)[..., None]) @ start


def between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The shortest rotations that turn the directions `start` onto `end`, both (..., 3) and of any length."""
    axis = np.cross(start, end)
    sine, cosine = np.linalg.norm(axis, axis=-1, keepdims=True), (start * end).sum(-1, keepdims=True)
    if (in_line := sine <= 1e-9 * np.abs(cosine)).any():  # then any axis across them will do
        axis = np.where(in_line, np.cross(start, np.eye(3)[np.abs(start).argmin(-1)]), axis)
    vectors = axis / np.maximum(np.linalg.norm(axis, axis=-1, keepdims=True), 1e-30) * np.arctan2(sine, cosine)
    return from_vectors(vectors[None])[0]


def heading_rad(rotations: np.ndarray) -> np.ndarray:
    """The yaw about +Y, (...), that is nearest each rotation. It stays steady when a body bows or looks up."""
    return np.arctan2(rotations[..., 0, 2] - rotations[..., 2, 0], rotations[..., 0, 0] + rotations[..., 2, 2])


def about_up(radians: np.ndarray | float) -> np.ndarray:
    """Rotations about +Y, (..., 3, 3). A positive angle turns a body to its own left."""
    return from_vectors(np.multiply.outer(radians, (0.0, 1.0, 0.0))[None])[0]


def facing(directions: np.ndarray) -> np.ndarray:
    """The upright rotations, (..., 3, 3), whose +Z points along `directions`, (..., 3)."""
    x, y, z = directions[..., 0], directions[..., 1], directions[..., 2]
    vectors = np.zeros((2, *directions.shape))
    vectors[0, ..., 1], vectors[1, ..., 0] = np.arctan2(x, z), -np.arctan2(y, np.hypot(x, z))
    return np.matmul(*from_vectors(vectors))


@dataclass(frozen=True, slots=True)
class RigidPose:
    """A rigid transform from an object's frame to its parent's. With a leading axis it is a stack of them."""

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
        """The composition that applies `inner` first, and then this pose."""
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
