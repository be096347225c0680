"""Smooth fields over a mesh, the nearest points on one, and farthest-point sampling."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu
from scipy.spatial import KDTree

_CANDIDATES = 12


def tube_faces(rings: int, around: int) -> np.ndarray:
    """The triangles over vertices that lie ring by ring."""
    here = np.arange(rings * around).reshape(rings, around)
    beside = np.roll(here, -1, 1)
    return np.stack([here[:-1], here[1:], beside[1:], here[:-1], beside[1:], beside[:-1]], -1).reshape(-1, 3)


def adjacency(faces: np.ndarray, count: int) -> scipy.sparse.csr_array:
    """The symmetric (count, count) matrix with 1 for each edge."""
    edges = scipy.sparse.csr_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 1).ravel())), (count, count))
    return ((edges + edges.T) > 0).astype(np.float64)


def laplacian(faces: np.ndarray, count: int) -> scipy.sparse.csr_array:
    """The graph Laplacian, (count, count), whose quadratic form sums the squared difference along every edge."""
    edges = adjacency(faces, count)
    return scipy.sparse.diags_array(edges.sum(1)) - edges


def smooth_field(energy: scipy.sparse.csr_array, trust: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The per-vertex field, (V, channels), that minimises `energy` plus its distance to `values` by `trust`."""
    system = energy + scipy.sparse.diags_array(trust + 1e-9)
    return splu(scipy.sparse.csc_array(system)).solve(trust[:, None] * values)


def vertex_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Each vertex's share of the surface, (V,): a third of the area of the triangles about it."""
    a, b, c = vertices[faces.T]
    return np.bincount(faces.ravel(), np.linalg.norm(np.cross(b - a, c - a), axis=1).repeat(3), len(vertices)) / 6


@dataclass(frozen=True, slots=True)
class SurfacePoints:
    """Points fixed to a mesh, which follow it when it changes shape."""

    triangles: np.ndarray  # (N,)
    corners: np.ndarray  # (N, 3): the vertices of each one's triangle
    mix: np.ndarray  # (N, 3)

    def read(self, values: np.ndarray) -> np.ndarray:
        """Interpolate per-vertex `values`, (..., V, channels), at these points: (..., N, channels)."""
        return np.einsum("...nck,nc->...nk", values[..., self.corners, :], self.mix.astype(values.dtype))


def nearest_places(vertices: np.ndarray, faces: np.ndarray, points: np.ndarray) -> SurfacePoints:
    """The closest point of the mesh to each of `points`, (N, 3). Only triangles with near centroids are tried."""
    near = KDTree(vertices[faces].mean(1)).query(points, range(1, min(_CANDIDATES, len(faces)) + 1))[1]
    corners = vertices[faces[near]].astype(np.float64) - points[:, None, None]
    mixes = _nearest_to_origin(corners)
    best = np.arange(len(points)), (np.einsum("ntc,ntck->ntk", mixes, corners) ** 2).sum(-1).argmin(1)
    return SurfacePoints(near[best], faces[near[best]], mixes[best])


def _nearest_to_origin(corners: np.ndarray) -> np.ndarray:
    """The barycentric weights of the point nearest the origin on each triangle, `corners` (..., 3, 3)."""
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


def farthest_first(points: np.ndarray, first: int, most: int) -> list[int]:
    """Farthest-point sampling: the indices of up to `most` of `points`, starting from `first`."""
    chosen, distances = [first], np.full(len(points), np.inf)
    while len(chosen) < min(most, len(points)):
        distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2).sum(1))
        distances[chosen[-1]] = -1
        chosen.append(int(distances.argmax()))
    return chosen
