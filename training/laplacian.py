"""Smooth fields over a mesh. They spread along edges, so they never jump from one lip or lid to the other."""

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu


def adjacency(faces: np.ndarray, count: int) -> scipy.sparse.csr_array:
    """The symmetric (count, count) matrix with 1 for each edge."""
    edges = scipy.sparse.csr_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 1).ravel())), (count, count))
    return ((edges + edges.T) > 0).astype(np.float64)


def membrane(edge_weights: scipy.sparse.csr_array) -> scipy.sparse.csr_array:
    """The matrix whose quadratic form sums the weighted squared difference along every edge."""
    return scipy.sparse.diags_array(edge_weights.sum(1)) - edge_weights


def smooth_field(energy: scipy.sparse.csr_array, trust: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The field, (V, channels), that has low `energy` and is near `values` where `trust`, (V,), is high."""
    system = energy + scipy.sparse.diags_array(trust + 1e-9)
    return splu(scipy.sparse.csc_array(system)).solve(trust[:, None] * values)


def vertex_areas(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """A third of the triangles about each vertex, (V,)."""
    a, b, c = vertices[faces.T]
    return np.bincount(faces.ravel(), np.linalg.norm(np.cross(b - a, c - a), axis=1).repeat(3), len(vertices)) / 6
