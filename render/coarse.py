"""Lighter looks, for people who are small in the picture. Each level halves the detail texture."""

import math
from dataclasses import replace

import cv2
import numpy as np

from ..scene.avatar import TILE_SIZE, Look

CELL_M, FEATURE_CELL_M = 0.016, 0.005
COARSEST = 2  # the level that also has fewer triangles
TEXELS_PER_M = 1700  # of the detail texture, on the face
_LEEWAY = 0.15  # of a level, so that someone at a boundary does not flicker between two
_FEATURES_M = np.array([[-0.05, -0.1, -0.05], [0.05, 0.015, 0.1]])  # eyes and mouth, where surfaces lie close together
_UV_CELLS = 12  # coarse enough to be seldom crossed within a cell, and fine enough to keep a seam's sides apart


def level_for(px_per_m: float, last: int | None) -> int:
    """The coarsest level that still has a texel for each pixel."""
    ideal = math.log2(TEXELS_PER_M / px_per_m)
    if last is not None and -_LEEWAY < ideal - last < 1 + _LEEWAY:
        return last
    return min(max(math.floor(ideal), 0), COARSEST)


def reduced(look: Look, level: int) -> Look:
    if not level:
        return look

    basis = look.decoder["tile_basis"]
    column = basis.astype(np.int16).reshape(-1, TILE_SIZE, 3)
    column = cv2.resize(column, (TILE_SIZE >> level, len(column) >> level), interpolation=cv2.INTER_AREA)
    look = replace(look, decoder={**look.decoder, "tile_basis": column.reshape(*basis.shape[:2], -1).astype(np.int8)})
    return _coarsened(look) if level == COARSEST else look


def _coarsened(look: Look) -> Look:
    """Merge the vertices in each cell of a grid."""
    figure, bust = look.figure, len(look.uvs)
    vertices, below = figure.vertices, np.arange(len(figure.vertices)) >= bust
    fine = ((vertices > _FEATURES_M[0]) & (vertices < _FEATURES_M[1])).all(axis=1)
    steps = np.floor(vertices / np.where(fine, FEATURE_CELL_M, CELL_M)[:, None]).astype(np.int64)
    # An arm and the ribs beside it share cells, and must still come apart.
    keys = steps @ (2, 2**13, 2**25) + fine + 2**40 * figure.bones[:, 0].astype(np.int64) * (figure.colours[:, 3] < 255)
    _, first, cell = np.unique(keys, return_index=True, return_inverse=True)
    patches = np.pad(np.floor(look.uvs.clip(0, 1) * _UV_CELLS).astype(np.int64) @ (1, 16), (0, below.sum()))
    _, kept, merged = np.unique(below * 2**40 + cell * 256 + patches, return_index=True, return_inverse=True)
    places, on_bust = first[cell[kept]], kept < bust

    def remaining(faces: np.ndarray) -> np.ndarray:
        return merged[faces[(cell[faces] != np.roll(cell[faces], 1, axis=1)).all(axis=1)]]

    moving = {name: getattr(figure, name)[places] for name in ("vertices", "normals", "bones", "weights")}
    figure = replace(figure, faces=remaining(figure.faces), colours=figure.colours[kept], **moving)
    rows, basis = places[on_bust], look.decoder["mesh_basis"]
    decoder = {name: look.decoder[name][rows] for name in ("mesh_rest", "orbit_centres", "orbit_radii")}
    decoder["mesh_basis"] = basis.reshape(len(basis), -1, 3)[:, rows].reshape(len(basis), -1)
    faces, uvs = remaining(look.faces), look.uvs[kept[on_bust]]
    return replace(look, faces=faces, uvs=uvs, decoder={**look.decoder, **decoder}, figure=figure)
