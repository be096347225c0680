"""The nearest points on a triangle mesh."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

_CANDIDATES = 12


@dataclass(frozen=True, slots=True)
class Places:
    """Points fixed to a mesh, which follow it when it changes shape."""

    triangles: np.ndarray  # (N,)
    corners: np.ndarray  # (N, 3): the vertices of each one's triangle
    mix: np.ndarray  # (N, 3)

    def read(self, values: np.ndarray) -> np.ndarray:
        """Values at the vertices, (..., V, channels), read at these places, (..., N, channels)."""
        return np.einsum("...nck,nc->...nk", values[..., self.corners, :], self.mix.astype(values.dtype))


def nearest_places(vertices: np.ndarray, faces: np.ndarray, points: np.ndarray) -> Places:
    """The place on the mesh that is nearest each of `points`, (N, 3), among the triangles whose middles are near."""
    near = KDTree(vertices[faces].mean(1)).query(points, range(1, min(_CANDIDATES, len(faces)) + 1))[1]
    corners = vertices[faces[near]].astype(np.float64) - points[:, None, None]
    mixes = _nearest_to_origin(corners)
    best = np.arange(len(points)), (np.einsum("ntc,ntck->ntk", mixes, corners) ** 2).sum(-1).argmin(1)
    return Places(near[best], faces[near[best]], mixes[best])


def _nearest_to_origin(corners: np.ndarray) -> np.ndarray:
    """The mix of each triangle's `corners`, (..., 3, 3), that is nearest the origin."""
    following = np.roll(corners, -1, axis=-2)
    edges = following - corners
    normals = np.cross(edges[..., 0, :], edges[..., 1, :])[..., None, :]
    areas = np.roll((np.cross(corners, following) * normals).sum(-1), -1, axis=-1)
    along = (-(corners * edges).sum(-1) / np.maximum((edges**2).sum(-1), 1e-30)).clip(0, 1)
    edge = ((corners + along[..., None] * edges) ** 2).sum(-1).argmin(-1)[..., None]
    share = np.take_along_axis(along, edge, -1)
    on_edge = (np.arange(3) == edge) * (1 - share) + (np.arange(3) == (edge + 1) % 3) * share
    inside = (areas > 0).all(-1, keepdims=True)
    return np.where(inside, areas / np.where(inside, areas.sum(-1, keepdims=True), 1), on_edge)
