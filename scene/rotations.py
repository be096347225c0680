"""Rotations in bulk, as (..., 3, 3) matrices. `pose.py` has the faster forms for a single one."""

import numpy as np
from scipy.spatial.transform import Rotation


def from_vectors(radians: np.ndarray) -> np.ndarray:
    """The rotations, (..., 3, 3), about the axes `radians`, (..., 3), by their lengths."""
    flat = np.array(radians, np.float64).reshape(-1, 3)
    return Rotation.from_rotvec(flat).as_matrix().reshape(*radians.shape, 3)


def to_vectors(rotations: np.ndarray) -> np.ndarray:
    """Axis times angle, (..., 3), of at most pi."""
    flat = np.array(rotations, np.float64).reshape(-1, 3, 3)
    return Rotation.from_matrix(flat, assume_valid=True).as_rotvec().reshape(rotations.shape[:-1])


def blend(start: np.ndarray, end: np.ndarray, share: float | np.ndarray) -> np.ndarray:
    """The rotations `share` of the way along the shortest turns. `share` broadcasts against the leading axes."""
    return from_vectors(to_vectors(end @ start.mT) * np.asarray(share)[..., None]) @ start


def between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The least rotations that turn the directions `start` onto `end`, both (..., 3) and of any length."""
    axis = np.cross(start, end)
    sine, cosine = np.linalg.norm(axis, axis=-1, keepdims=True), (start * end).sum(-1, keepdims=True)
    if (in_line := sine <= 1e-9 * np.abs(cosine)).any():  # then any axis across them will do
        axis = np.where(in_line, np.cross(start, np.eye(3)[np.abs(start).argmin(-1)]), axis)
    return from_vectors(
        axis / np.maximum(np.linalg.norm(axis, axis=-1, keepdims=True), 1e-30) * np.arctan2(sine, cosine)
    )


def heading_rad(rotations: np.ndarray) -> np.ndarray:
    """The turn about +Y, (...), that is nearest each rotation. It stays steady when a body bows or looks up."""
    return np.arctan2(rotations[..., 0, 2] - rotations[..., 2, 0], rotations[..., 0, 0] + rotations[..., 2, 2])


def about_up(radians: np.ndarray | float) -> np.ndarray:
    """Turns about +Y, (..., 3, 3). Positive turns a body to its own left."""
    return from_vectors(np.multiply.outer(radians, (0.0, 1.0, 0.0)))
