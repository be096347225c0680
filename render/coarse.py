"""A look with under half the triangles, for people who are small in the picture."""

from dataclasses import replace

import cv2
import numpy as np

from ..scene.avatar import Look

CELL_M, FEATURE_CELL_M = 0.016, 0.005
TEXTURE_SIDE = 256
_FEATURES_M = np.array([[-0.05, -0.1, -0.05], [0.05, 0.015, 0.1]])  # eyes and mouth, where surfaces lie close together
_UV_CELLS = 12  # coarse enough to be seldom crossed within a cell, and fine enough to keep a seam's sides apart


def coarsened(look: Look) -> tuple[Look, np.ndarray]:
    """Merge the vertices in each cell of a grid. Also returns which decoded vertex places each one of the new bust."""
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
    texture = np.asarray(cv2.resize(look.texture, (TEXTURE_SIDE, TEXTURE_SIDE), interpolation=cv2.INTER_AREA))
    coarse = replace(look, faces=remaining(look.faces), texture=texture, uvs=look.uvs[kept[on_bust]], figure=figure)
    return replace(coarse, decoder={"mesh_rest": look.decoder["mesh_rest"][places[on_bust]]}), places[on_bust]
