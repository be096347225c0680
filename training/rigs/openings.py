"""The rims of a head mesh: round the eyes, the mouth and the neck."""

import numpy as np
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from ...scene.landmarks import EYE_RIMS, LIP_RIM
from ...scene.mesh import smoothstep
from ..laplacian import adjacency

OPENINGS = (*EYE_RIMS, LIP_RIM)  # the landmarks round each
_NEAR_M = 0.008
_CAP_STRETCH = 2.5
_SIDE_REACH_M = (0.03, 0.015)


def rim_edges(faces: np.ndarray) -> np.ndarray:
    """The edges, (E, 2), that only one triangle has, in that triangle's direction."""
    edges = np.stack([faces.ravel(), np.roll(faces, -1, axis=1).ravel()], 1)
    _, index, counts = np.unique(np.sort(edges, 1), axis=0, return_index=True, return_counts=True)
    return edges[index[counts == 1]]


def caps(vertices: np.ndarray, faces: np.ndarray, corner_uvs: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Which triangles, (F,) bool, span an eye or the mouth from rim to rim.

    Shut lips hide them in space, but the texture leaves each opening room, so there they are the longest by far.
    """
    found, on_rim = np.zeros(len(faces), bool), np.isin(faces, rim_edges(faces))
    lengths = np.linalg.norm(corner_uvs - np.roll(corner_uvs, -1, axis=1), axis=2)
    for opening in OPENINGS:
        near = np.flatnonzero((KDTree(landmarks[opening]).query(vertices)[0] < _NEAR_M)[faces].any(1))
        if len(near) and not on_rim[near].any():
            found[near] |= _cap(faces[near], lengths[near])
    return found


def _cap(faces: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Grows from the longest edge, across each edge that is longer than the skin's."""
    edges = np.sort(np.stack([faces, np.roll(faces, -1, axis=1)], -1), -1)
    inside, usual = np.zeros(len(faces), bool), np.median(lengths.max(1))
    frontier = [np.unravel_index(lengths.argmax(), lengths.shape)] if lengths.max() > _CAP_STRETCH * usual else []
    while frontier:
        for face in np.flatnonzero((edges == edges[frontier.pop()]).all(2).any(1) & ~inside):
            inside[face] = True
            # A triangle of the cap has one edge on the rim, which is its shortest.
            frontier += [(face, edge) for edge in np.argsort(lengths[face])[1:] if lengths[face, edge] > usual]
    return inside


def opening_rims(vertices: np.ndarray, faces: np.ndarray, landmarks: np.ndarray) -> list[np.ndarray] | None:
    """The edges round each of OPENINGS, and then the neck's; None unless they are four separate holes."""
    edges = rim_edges(faces)
    if not len(edges):
        return None
    hole = connected_components(adjacency(edges, len(vertices)))[1][edges[:, 0]]
    starts = vertices[edges[:, 0]]
    holes = [hole[np.linalg.norm(starts - landmarks[each].mean(0), axis=1).argmin()] for each in OPENINGS]
    holes.append(hole[starts[:, 1].argmin()])
    return [edges[hole == each] for each in holes] if len(set(holes)) == len(holes) else None


def sides(vertices: np.ndarray, faces: np.ndarray, rims: list[np.ndarray]) -> np.ndarray:
    """1 on the upper lip and lids, -1 on the lower ones, and 0 at their corners and far from them: (V,)."""
    edges = np.concatenate(rims[: len(OPENINGS)])
    # Triangles run counter-clockwise, so a rim with the skin above it runs to the subject's left.
    steps = vertices[edges[:, 1]] - vertices[edges[:, 0]]
    along, length = (
        np.bincount(edges.ravel(), each.repeat(2), len(vertices))
        for each in (steps[:, 0], np.linalg.norm(steps, axis=1))
    )
    graph = adjacency(faces, len(vertices)).tocoo()
    graph.data = np.linalg.norm(vertices[graph.row] - vertices[graph.col], axis=1) + 1e-9
    distances, _, source = dijkstra(graph.tocsr(), indices=np.unique(edges), min_only=True, return_predecessors=True)
    return (along / (length + 1e-9))[source.clip(0)] * smoothstep(*_SIDE_REACH_M, distances)
