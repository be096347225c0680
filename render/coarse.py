"""A look with under half the triangles, for people who are small in the picture."""

from dataclasses import replace

import cv2
import numpy as np

from ..scene.avatar import Look

CELL_M, FEATURE_CELL_M = 0.016, 0.005
TEXTURE_SIDE = 256
_FEATURES_M = np.array([[-0.05, -0.1, -0.05], [0.05, 0.015, 0.1]])  # eyes and mouth, where surfaces lie close together
_UV_CELLS = 12  # coarse enough to be seldom crossed within a cell, and fine enough to keep a seam's sides apart


def coarsened(look: Look, vertices: np.ndarray) -> tuple[Look, np.ndarray]:
    """Merge the `vertices` in each cell of a grid. Also returns which of the fine vertices places each new one."""
    fine = ((vertices > _FEATURES_M[0]) & (vertices < _FEATURES_M[1])).all(axis=1)
    steps = np.floor(vertices / np.where(fine, FEATURE_CELL_M, CELL_M)[:, None]).astype(np.int64)
    _, first, cell = np.unique(steps @ (2, 2**13, 2**25) + fine, return_index=True, return_inverse=True)
    patches = np.floor(look.uvs.clip(0, 1) * _UV_CELLS).astype(np.int64) @ (1, 16)
    _, kept, merged = np.unique(cell * 256 + patches, return_index=True, return_inverse=True)
    corners, places = cell[look.faces], first[cell[kept]]
    faces = merged[look.faces[(corners != np.roll(corners, 1, axis=1)).all(axis=1)]]
    texture = np.asarray(cv2.resize(look.texture, (TEXTURE_SIDE, TEXTURE_SIDE), interpolation=cv2.INTER_AREA))
    uvs, head_share, opacity = look.uvs[kept], look.head_share[places], look.opacity[kept]
    return replace(look, faces=faces, texture=texture, uvs=uvs, head_share=head_share, opacity=opacity), places
