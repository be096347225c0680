"""Maths on triangle meshes, and their simplification by Garland and Heckbert's quadrics."""

import numpy as np

_ROUNDS = 20
_LEAST_COSINE = 0.3  # of the turn that a collapse may give a triangle


def unit(vectors: np.ndarray) -> np.ndarray:
    """Normalise `vectors`, (..., n). A zero vector stays zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)


def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Area-weighted unit normals, (V, 3), for counter-clockwise `faces`."""
    axes = _normals(vertices, faces).T
    return unit(np.stack([np.bincount(faces.ravel(), axis.repeat(3), len(vertices)) for axis in axes], axis=1))


def welded(vertices: np.ndarray) -> np.ndarray:
    """For each vertex, the first that lies where it does, as those on either side of a texture's seam do."""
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


def simplified(vertices: np.ndarray, faces: np.ndarray, traits: np.ndarray, leeways_m: np.ndarray) -> np.ndarray:
    """Decimate by edge collapses: fewer faces over the same vertices. UV seams and open edges stay in place.

    A vertex goes if that moves the surface by less than its leeway, counting the change in its `traits`, (V, n).
    """
    point, random, count = welded(vertices), np.random.default_rng(0), len(vertices)
    faces = faces[_whole(point[faces])].astype(np.int64)
    places = np.c_[vertices, np.ones(count)]
    squares = (places[:, :, None] * places[:, None]).reshape(-1, 16)
    quadrics, areas = _quadrics(vertices, point[faces])
    for share in np.linspace(0.3, 1.6, _ROUNDS).clip(max=1):
        starts, ends = _folds(faces, point)
        off_m2 = np.einsum("ni,ni->n", quadrics.take(point[starts], 0), squares.take(ends, 0)) / areas[point[starts]]
        change = traits.take(starts, 0) - traits.take(ends, 0)
        costs = (off_m2 + np.einsum("ni,ni->n", change, change)) / leeways_m[starts] ** 2
        # Random factors break ties, and let a vertex whose best collapse is refused try another.
        cheap = np.flatnonzero(costs < share**2)
        cheap = cheap[np.argsort(-costs[cheap] * random.uniform(0.3, 1, len(cheap)))]
        goal = np.full(count, -1)
        goal[point[starts[cheap]]] = point[ends[cheap]]
        goal[~_apart(point[faces], np.where(goal < 0, 0, 1 + random.permutation(count)))] = -1
        goal[_overturning(vertices, point[faces], goal)] = -1
        onto, chosen, gone = np.arange(count), goal[point[starts]] == point[ends], np.flatnonzero(goal >= 0)
        onto[starts[chosen]] = ends[chosen]
        np.add.at(quadrics, goal[gone], quadrics[gone])
        np.add.at(areas, goal[gone], areas[gone])
        faces = onto[faces]
        faces = faces[_whole(point[faces])]
    return faces


def _whole(faces: np.ndarray) -> np.ndarray:
    a, b, c = faces.T
    return (a != b) & (b != c) & (c != a)


def _normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    a, b, c = vertices[faces.T]
    return np.cross(b - a, c - a)


def _quadrics(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each vertex, the sum of its triangles' squared planes, (V, 16), weighted by area; and that area."""
    normals = _normals(vertices.astype(float), faces)
    areas = np.linalg.norm(normals, axis=1) + 1e-12
    planes = np.c_[normals, -(normals * vertices[faces[:, 0]]).sum(1)] / np.sqrt(areas)[:, None]
    columns = [*(planes[:, :, None] * planes[:, None]).reshape(-1, 16).T, areas]
    sums = np.array([np.bincount(faces.ravel(), column.repeat(3), len(vertices)) for column in columns])
    return sums[:16].T.copy(), sums[16]


def _folds(faces: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The starts and ends of the edges that may collapse. On a seam, both copies of the start need such an edge."""
    count, starts, ends = len(point), faces.ravel(), faces[:, [1, 2, 0]].ravel()
    keys, sides = np.unique(np.r_[starts * count + ends, ends * count + starts], return_counts=True)
    starts, ends = np.divmod(keys, count)
    inner, rim = sides == 2, np.flatnonzero(sides != 2)
    _, pair, twins = np.unique(point[starts[rim]] * count + point[ends[rim]], return_inverse=True, return_counts=True)
    on_rim = np.zeros(count, bool)
    on_rim[starts[rim]] = True
    copies = np.bincount(point[np.unique(faces)], minlength=count)[point[starts]]
    allowed = inner & ~on_rim[starts] & (copies == 1)
    allowed[rim] = (twins[pair] == 2) & (copies[rim] == 2)
    return starts[allowed], ends[allowed]


def _apart(faces: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """A mask of the points that no neighbour outranks, so that no two collapses touch."""
    corners, apart = ranks[faces.T], np.ones(len(ranks), bool)
    apart[faces.T[corners < corners.max(axis=0)]] = False
    return apart


def _overturning(vertices: np.ndarray, faces: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """The points whose collapse onto their `goal` would flip a triangle or turn it too far."""
    moved = np.where(goal[faces] < 0, faces, goal[faces])
    changed = (moved != faces).any(axis=1) & _whole(moved)
    before, after = _normals(vertices, faces[changed]), _normals(vertices, moved[changed])
    lengths = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
    return faces[changed][(before * after).sum(1) <= _LEAST_COSINE * lengths].ravel()
