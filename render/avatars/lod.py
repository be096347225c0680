"""Levels of detail, for people who are small in the picture. Each level has half the detail of the one before."""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from ...scene.avatar import TILE_SIZE, Look
from ...scene.body.figure import BONE_COUNT, Figure
from ...scene.body.joints import HEAD
from ...scene.mesh import simplified

COARSEST = 2
TEXELS_PER_M = 1700  # of the detail texture, on the face
_MARGIN = 0.15  # of a level, so that someone at a boundary does not flicker between two
# How far the surface may move at the coarsest level, where a pixel is 2.4 mm or more. Lids lie close on the eyeballs.
EYES_M, HEAD_M, BODY_M = 0.0008, 0.0015, 0.003
_EXPRESSION, _BONE_M, _COLOUR_M = 0.13, 0.002, 0.008
_THINNED = WeakKeyDictionary[Figure, dict[int, np.ndarray]]()  # by level, for as long as their look lasts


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
        return np.r_[look.faces, figure.faces]
    if level not in kept:
        leeways_m = np.where(figure.bones[:, 0] == HEAD, HEAD_M, BODY_M)
        leeways_m[: len(look.uvs)][look.decoder["orbit_radii"][:, 0] > 0] = EYES_M
        kept[level] = simplified(figure.vertices, faces_at(look, 0), _traits(look), leeways_m * 2 ** (level - COARSEST))
    return kept[level]


def reduced(look: Look, level: int) -> Look:
    """A look with only the vertices and texels of that level of detail, which the CPU decodes faster."""
    if not level:
        return look
    faces, tiles = faces_at(look, level), look.decoder["tile_basis"]
    kept = np.union1d(faces, [0])
    rows, faces = kept[kept < len(look.uvs)], kept.searchsorted(faces)
    column = tiles.astype(np.int16).reshape(-1, TILE_SIZE, 3)
    shrunk = cv2.resize(column, (TILE_SIZE >> level, len(column) >> level), interpolation=cv2.INTER_AREA)
    decoder = {**look.decoder, "tile_basis": shrunk.reshape(*tiles.shape[:2], -1).astype(np.int8)}
    decoder |= {name: decoder[name][rows] for name in ("mesh_rest", "orbit_centres", "orbit_radii")}
    decoder["mesh_basis"] = morphs_of(look)[:, rows].reshape(-1, 3 * len(rows))
    on_bust = faces.max(axis=1) < len(rows)
    figure = look.figure.part(kept, faces[~on_bust])
    return replace(look, faces=faces[on_bust], uvs=look.uvs[rows], decoder=decoder, figure=figure)


def morphs_of(look: Look) -> np.ndarray:
    """The mesh's basis as (morphs, vertices, 3)."""
    return look.decoder["mesh_basis"].reshape(-1, len(look.uvs), 3)


def _traits(look: Look) -> np.ndarray:
    """Per-vertex features that decimation must keep, in metres: colour, and motion in random expressions and poses."""
    figure, morphs, random = look.figure, morphs_of(look), np.random.default_rng(0)
    numbers = np.arange(len(figure.vertices))
    mixtures = np.tensordot(morphs.astype(np.float32), random.normal(0, _EXPRESSION, (len(morphs), 3)), (0, 0))
    expressions = np.pad(mixtures.reshape(len(look.uvs), -1), ((0, len(numbers) - len(look.uvs)), (0, 0)))
    poses = (figure.weights[..., None] * random.normal(0, _BONE_M, (BONE_COUNT, 3))[figure.bones]).sum(axis=1)
    # The body has no texture, so nothing may fold across its border with the bust.
    sides = np.c_[np.isin(numbers, look.faces), np.isin(numbers, figure.faces)]
    return np.hstack([expressions, poses, figure.colours * (_COLOUR_M / 255), sides], dtype=np.float32)
