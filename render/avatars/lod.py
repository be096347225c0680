"""Levels of detail for people who are small in the picture, with mesh decimation by Garland and Heckbert's quadrics."""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from ...scene.avatar import HAIR_SPRINGS, TILE_SIZE, Look, ShellLayer, Shells
from ...scene.body.figure import BONE_COUNT, JOINT_COUNT, Figure
from ...scene.body.joints import ANKLES, ELBOWS, HEAD, HIPS, KNEES, SHOULDERS, SPINE, THIGHS
from ...scene.mesh import face_normals, smoothstep, welded

COARSEST = 2  # each level has half the detail of the one before
TEXELS_PER_M = 1700  # of the detail texture, on the face
_MARGIN = 0.15  # of a level, so that someone at a boundary does not flicker between two
# How far the surface may move at the coarsest level, where a pixel is 2.4 mm or more. Lids lie close on the eyeballs.
EYES_M, HEAD_M, BODY_M, LIMBS_M = 0.0008, 0.0015, 0.003, 0.005
_LIMBS = np.r_[HIPS, SPINE, SHOULDERS, ELBOWS, THIGHS, KNEES, ANKLES, JOINT_COUNT:BONE_COUNT]  # no collar or finger
_COARSEST_MODES = 6  # of each tile's texture, strongest first; the rest change almost nothing at that size
_EXPRESSION, _BONE_M, _COLOUR_M, _UV_M = 0.13, 0.002, 0.008, 0.08
_THINNED = WeakKeyDictionary[Figure, dict[int, np.ndarray]]()  # by level, for as long as their look lasts
_THINNED_SHELLS = WeakKeyDictionary[Shells, dict[int, Shells]]()
_ROUNDS, _LIFT_M = 20, 0.005
_LEAST_COSINE = 0.3  # of the turn that a collapse may give a triangle


def level_for(px_per_m: float, last: int | None) -> int:
    """The coarsest level that still has a texel for each pixel."""
    ideal = math.log2(TEXELS_PER_M / px_per_m)
    if last is not None and -_MARGIN < ideal - last < 1 + _MARGIN:
        return last
    return min(max(math.floor(ideal), 0), COARSEST)


def faces_at(look: Look, level: int) -> np.ndarray:
    """The bust's and the body's triangles at a level of detail. Decimation takes 0.1 s, so they are cached."""
    figure, kept = look.figure, _THINNED.setdefault(look.figure, {})
    if not level:
        faces = np.r_[look.faces, figure.faces]
        return faces[look.shells.covered == 0] if look.shells else faces
    if level not in kept:
        leeways_m = np.where(figure.bones[:, 0] == HEAD, HEAD_M, _leeways_m(figure.bones))
        leeways_m[: len(look.uvs)][look.decoder["orbit_radii"][:, 0] > 0] = EYES_M
        kept[level] = simplified(figure.vertices, faces_at(look, 0), _traits(look), leeways_m * 2 ** (level - COARSEST))
    return kept[level]


def reduced(look: Look, level: int) -> Look:
    """A look with only the vertices and texels of that level of detail, which the CPU decodes faster."""
    if not level:
        return look
    faces, modes = faces_at(look, level), slice(_COARSEST_MODES if level == COARSEST else None)
    tiles, mix = look.decoder["tile_basis"], look.decoder["tile_mix"]
    tiles, mix = tiles[:, modes], mix.reshape(len(mix), *tiles.shape[:2])[..., modes].reshape(len(mix), -1)
    kept = np.union1d(faces, [0])
    rows, faces = kept[kept < len(look.uvs)], kept.searchsorted(faces)
    column = tiles.astype(np.int16).reshape(-1, TILE_SIZE, 3)
    shrunk = cv2.resize(column, (TILE_SIZE >> level, len(column) >> level), interpolation=cv2.INTER_AREA)
    decoder = {**look.decoder, "tile_mix": mix, "tile_basis": shrunk.reshape(*tiles.shape[:2], -1).astype(np.int8)}
    decoder |= {name: decoder[name][rows] for name in ("mesh_rest", "orbit_centres", "orbit_radii")}
    decoder["mesh_basis"] = morphs_of(look)[:, rows].reshape(-1, 3 * len(rows))
    on_bust = faces.max(axis=1) < len(rows)
    figure = look.figure.part(kept, faces[~on_bust])
    if shells := shells_at(look, level):
        shells = replace(shells.trimmed(), covered=np.zeros(len(faces), np.uint8))  # `faces_at` has left those out
    return replace(look, faces=faces[on_bust], uvs=look.uvs[rows], decoder=decoder, figure=figure, shells=shells)


def shells_at(look: Look, level: int) -> Shells | None:
    return look.shells and thinned(look.shells, level)


def thinned(shells: Shells, level: int) -> Shells:
    """The shells with fewer triangles. They are cached too."""
    if not level:
        return shells
    if level not in (kept := _THINNED_SHELLS.setdefault(shells, {})):
        kept[level] = _decimated(shells, level)
    return kept[level]


def _decimated(shells: Shells, level: int) -> Shells:
    poses = _pose_traits(shells.bones, shells.weights, np.random.default_rng(0))
    shading = shells.normals[:, 1:2] * (shells.traits[:, 1:] / 255)  # or a hem's dark underside would spread up the top
    colours = np.c_[shells.traits / 255, shading] * _COLOUR_M
    traits = np.hstack([poses, shells.uvs * _UV_M, colours], dtype=np.float32)
    leeways_m = _leeways_m(shells.bones) * 2 ** (level - COARSEST)
    layers = [shells.faces[shells.faces_of(layer)] for layer in ShellLayer]
    for layer in set(ShellLayer) - {ShellLayer.FINS, ShellLayer.GLASSES}:
        if len(layers[layer]):
            layers[layer] = simplified(shells.vertices, layers[layer], traits, leeways_m)
    # The body under the top has moved by its leeway too, and must not come through.
    vertices, cloth = shells.vertices.copy(), np.unique(layers[ShellLayer.CLOTH])
    lifts_m = _LIFT_M * 2 ** (level - COARSEST) * smoothstep(-0.45, -0.3, vertices[cloth, 1:2])
    vertices[cloth] += lifts_m * shells.normals[cloth] * (0.5, 0.5, 1)  # less where it would widen the outline
    return replace(shells, vertices=vertices, faces=np.concatenate(layers), face_counts=np.array([*map(len, layers)]))


def _leeways_m(bones: np.ndarray) -> np.ndarray:
    return np.where(np.isin(bones[:, 0], _LIMBS), LIMBS_M, BODY_M)


def morphs_of(look: Look) -> np.ndarray:
    """The mesh's basis as (morphs, vertices, 3)."""
    return look.decoder["mesh_basis"].reshape(-1, len(look.uvs), 3)


def _traits(look: Look) -> np.ndarray:
    """Per-vertex features that decimation must keep, in metres: colour, and motion in random expressions and poses."""
    figure, morphs, random = look.figure, morphs_of(look), np.random.default_rng(0)
    numbers = np.arange(len(figure.vertices))
    mixtures = np.tensordot(morphs.astype(np.float32), random.normal(0, _EXPRESSION, (len(morphs), 3)), (0, 0))
    expressions = np.pad(mixtures.reshape(len(look.uvs), -1), ((0, len(numbers) - len(look.uvs)), (0, 0)))
    poses = _pose_traits(figure.bones, figure.weights, random)
    # The body has no texture, so nothing may fold across its border with the bust.
    sides = np.c_[np.isin(numbers, look.faces), np.isin(numbers, figure.faces)]
    return np.hstack([expressions, poses, figure.colours * (_COLOUR_M / 255), sides], dtype=np.float32)


def _pose_traits(bones: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return (weights[..., None] * random.normal(0, _BONE_M, (BONE_COUNT + len(HAIR_SPRINGS.parents), 3))[bones]).sum(
        axis=1
    )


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


def _quadrics(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each vertex's area-weighted error quadric, (V, 16), and the area of its triangles."""
    normals = face_normals(vertices.astype(float), faces)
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
    before, after = face_normals(vertices, faces[changed]), face_normals(vertices, moved[changed])
    lengths = np.linalg.norm(before, axis=1) * np.linalg.norm(after, axis=1)
    return faces[changed][(before * after).sum(1) <= _LEAST_COSINE * lengths].ravel()
