"""Small maths on vectors and triangle meshes."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Normalise `vectors`, (..., n). A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Area-weighted unit normals, (V, 3), for counter-clockwise `faces`."""
    axes = face_normals(vertices, faces).T
    return unit(np.stack([np.bincount(faces.ravel(), axis.repeat(3), len(vertices)) for axis in axes], axis=1))


def welded(vertices: np.ndarray) -> np.ndarray:
    """For each vertex, the index of the first at the same position. This joins vertices across UV seams."""
    keys = np.rint(vertices * 1e5).astype(np.int64) @ (1, 2**20, 2**40)
    _, first, point = np.unique(keys, return_index=True, return_inverse=True)
    return first[point]


def split_seams(faces: np.ndarray, face_uvs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each pair of position and UV one index, as OpenGL wants.

    Returns the new faces and, for each new index, its position's and its UV's.
    """
    pairs, index = np.unique(np.stack([faces.ravel(), face_uvs.ravel()], axis=1), axis=0, return_inverse=True)
    return index.reshape(-1, 3).astype(np.int32), pairs[:, 0].astype(np.int32), pairs[:, 1].astype(np.int32)


def smoothstep(low: float, high: float, values: np.ndarray | float) -> np.ndarray:
    """Hermite interpolation from 0 at `low` to 1 at `high`; `low` may be the greater."""
    share = np.minimum(np.maximum((values - low) / (high - low), 0), 1)  # np.clip takes longer to start
    return share * share * (3 - 2 * share)


def face_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    a, b, c = vertices[faces.T]
    return np.cross(b - a, c - a)
